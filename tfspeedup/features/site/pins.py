"""Finds stored comparisons in which a pin, or a configuration, was tried against a slowdown."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tfspeedup.records.record import InstallInfo, Record
from tfspeedup.stats.changes import changed_versions
from tfspeedup.stats.estimates import Estimate, ratio
from tfspeedup.stats.history import Step


class Pin(NamedTuple):
    action: str
    """What to do, as an instruction."""
    ratio: Estimate
    """The time under the new release with it, over that under the old release."""
    first_call: Estimate | None
    """The same for the first call, which a pin can make far dearer."""
    has_other_results: bool


def pins_for(step: Step, comparisons: Sequence[Record]) -> Iterator[Pin]:
    """Yield what was tried beside the step's new release, against its old one, the newest first."""
    ours = step.new.record
    for record in reversed(comparisons):
        old, new = record.installs
        is_same_case = (record.origin, record.title, record.version, record.device) == (
            (ours.origin, ours.title, ours.version, ours.device)
        )
        if not is_same_case or (old.identity, new.release) != (step.old.release, step.new.release):
            continue
        before, after = (record.arm(i.label, step.arm.form, step.arm.mode) for i in (old, new))
        if before and after and before.status == after.status == "ok":
            action, found = _action(step.new.install, new), ratio(after, before, step.metric)
            if action and found:
                first_call = ratio(after, before, "first_call_s")
                yield Pin(action, found, first_call, after.has_other_results)


def _action(listed: InstallInfo, tried: InstallInfo) -> str | None:
    if tried.config == "keras=2" and (version := tried.versions.get("tf-keras")):
        return f"install tf_keras=={version}, set TF_USE_LEGACY_KERAS=1 and use tf.keras"
    if tried.is_configured:
        return f"set {tried.config}"
    changed = changed_versions(listed, tried)
    pins = [f"{name}=={new}" for name, (_, new) in changed.items() if name != "python"]
    return f"pin {' and '.join(pins)}" if pins else None
