"""Adds to stored records what they lack and needs no rounds of timing."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from tfspeedup.engine.measurement import Measurement
from tfspeedup.engine.observing import count_ops
from tfspeedup.engine.progress import Progress
from tfspeedup.engine.session import Session
from tfspeedup.engine.worker import Worker, WorkerError
from tfspeedup.environments.environment import Environment
from tfspeedup.records.record import FIRST_PASS_CALLS, Arm, Record
from tfspeedup.records.store import RunFolder
from tfspeedup.stats.estimates import estimate
from tfspeedup.subjects.subject import Subject
from tfspeedup.vetting.controls import Controls
from tfspeedup.vetting.sides import from_same_weights, has_other_keras

SPLIT_S = 0.1


def complete_records(
    session: Session,
    records: Sequence[Record],
    subjects: Sequence[Subject],
    environments: Sequence[Environment],
    results: Path,
    progress: Progress,
) -> list[Record]:
    """Return the records that gained something. The code, device and packages must be the same."""
    cases = {(s.title, s.version, session.settings.device): s for s in subjects if s.is_built_in}
    changed = {}
    for environment in environments:
        for record in (r for r in records if r.command == "run" and not r.origin):
            if not (subject := cases.get((record.title, record.version, record.device))):
                continue
            # The record's own layout may name cores that this machine lacks.
            here = Measurement.new(session, subject, environments, record.run, "run")
            record.baseline = subject.baseline
            for arm in (a for a in record.arms if a.install == environment.label and a.is_timed):
                for activity in _completing(here, record, arm):
                    progress.begin(f"{activity} of {record.title}")
                    RunFolder(results, record.machine.name, record.run).save(record.title, record)
                    changed[id(record)] = record
    return list(changed.values())


def _share_outside_ops(here: Measurement, arm: Arm) -> float | None:
    if not (time := estimate(arm, "steady_s")):
        return None
    with contextlib.closing(Worker(here, arm)) as worker, contextlib.suppress(WorkerError):
        worker.load()
        worker.ask("start", first_pass=2, leave_out=arm.left_out, alone=True)
        calls = math.ceil(SPLIT_S / time.value)
        return worker.ask("share_outside_ops", calls=calls)["share"]
    return None


def _completing(here: Measurement, record: Record, arm: Arm) -> Iterator[str]:
    """Yield after each thing that it has added to the arm."""

    def is_at_hand(*labels: str | None) -> bool:
        found = [e for e in here.environments if e.label in labels]
        versions = {install.label: install.versions for install in record.installs}
        infos = [launcher.info for launcher in here.session.launchers(found)]
        return len(found) == len(labels) and all(i.versions == versions[i.label] for i in infos)

    lacks_ops = arm.mode == "eager" and arm.counts and arm.counts.eager_ops is None
    if arm.counts and lacks_ops and is_at_hand(arm.install):
        arm.counts.eager_ops = count_ops(here, arm)
        yield from ["Counting the ops"] if arm.counts.eager_ops is not None else []
    is_newest = arm.install == record.installs[-1].label
    if (
        arm.mode == "eager"
        and is_newest
        and arm.outside_ops_share is None
        and is_at_hand(arm.install)
    ):
        arm.outside_ops_share = _share_outside_ops(here, arm)
        if here.record.machine.fingerprint != record.machine.fingerprint:
            arm.outside_ops_machine = here.record.machine.name
        yield from ["Splitting a call"] if arm.outside_ops_share is not None else []
    before = record.arm(arm.compared_with or "", arm.form, arm.mode)
    is_open = any(c.kind == "values" and not c.from_same_weights for c in arm.result_changes)
    if before and is_open and has_other_keras(record, before, arm):
        if not is_at_hand(before.install, arm.install):
            return
        controls = [Controls(here, FIRST_PASS_CALLS) for _ in range(2)]
        arm.result_changes = [
            from_same_weights(change, controls, (before, arm), set())
            for change in arm.result_changes
        ]
        for each in controls:
            each.discard_values()
        yield "Comparing the results"
