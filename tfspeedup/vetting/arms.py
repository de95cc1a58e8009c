"""Observes each arm once, and settles its status and counts before any round."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from tfspeedup.diagnose.difference_text import difference_text, rounding_note, unchecked
from tfspeedup.diagnose.rules.other_result import Baseline
from tfspeedup.engine.measurement import Measurement
from tfspeedup.engine.observing import discard_values, observe, observe_all
from tfspeedup.environments.environment import Environment
from tfspeedup.errors import InputError, named
from tfspeedup.modes import RIVAL_RUNTIMES, runs_a_graph
from tfspeedup.records.observations import Failure, Observation
from tfspeedup.records.record import FIRST_PASS_CALLS, Arm, Record, Status
from tfspeedup.stats.counts import counts_of
from tfspeedup.stats.differences import Agreement, places_with_nan
from tfspeedup.vetting.controls import Controls
from tfspeedup.vetting.sides import compare_sides, from_same_weights, has_other_keras

# A user's calls are all observed, up to the most that a worker reads.
USER_CALLS = 64
STATUS_OF_FAILURE: dict[str, Status] = {"skip": "skipped", "misplaced": "unsupported"}
NO_EAGER_FORM = "a loaded SavedModel holds only graphs, so it has no eager form"
LOAD_FAILURES = {
    "raises": "raised",
    "out-of-memory": "raised",
    "crashes": "failed, before any call:",
    "timeout": "failed, before any call:",
}


@dataclass
class Vetting:
    """The untimed first run of one arm, and what it showed."""

    arm: Arm
    observation: Observation = field(default_factory=Observation)
    failure: Failure | None = None
    """Why the arm cannot be timed."""
    agreement: Agreement = field(default_factory=Agreement)

    @property
    def did_not_load(self) -> bool:
        kind = self.failure and self.failure.kind
        return kind == "bad-target" or (kind in LOAD_FAILURES and not self.observation.loaded)


class Vetter:
    """Vets a subject's arms in one environment. The first form's eager arm must come first."""

    def __init__(
        self, measurement: Measurement, environment: Environment, diagnose: bool = False
    ) -> None:
        self._measurement, self.environment = measurement, environment
        self._subject = measurement.subject
        self.calls = FIRST_PASS_CALLS if self._subject.is_built_in else USER_CALLS
        self._diagnose = diagnose
        self._eager: dict[str | None, Vetting] = {}
        self.controls = Controls(measurement, self.calls)
        self.done: list[Vetting] = []

    def run_all(self) -> None:
        on_gpu = self._measurement.session.settings.device == "gpu"
        skip = "it runs on a CPU only" if on_gpu and not self._subject.gpu else None
        wanted = [
            (form, mode)
            for form, modes in self._subject.modes_by_form.items()
            for mode in sorted(modes, key=lambda mode: mode != "eager")
        ]
        if self._measurement.crowd == 1:
            for form, mode in wanted:
                self.run(form, mode, skip)
            return
        arms = [self._measurement.add_arm(self.environment, *arm) for arm in wanted]
        seen = observe_all(self._measurement, arms, self.calls, self._diagnose)
        for vetting in map(Vetting, arms, seen):
            self.done.append(vetting)
            self._judge(vetting)

    def run(self, form: str | None, mode: str, skip: str | None = None) -> Vetting:
        """Vet an arm, and add it to the record."""
        vetting = Vetting(self._measurement.add_arm(self.environment, form, mode))
        self.done.append(vetting)
        first = self.done[0]
        if skip:
            vetting.arm.fail("skipped", skip)
        elif first.failure and first.did_not_load and self._subject.inputs:
            self._fail(vetting, first.failure)  # A function loads alike in every mode.
        else:
            vetting.observation = observe(
                self._measurement, vetting.arm, self.calls, self._diagnose
            )
            self._judge(vetting)
        return vetting

    def discard_values(self) -> None:
        for vetting in self.done:
            discard_values(vetting.observation)
        self.controls.discard_values()

    def _judge(self, vetting: Vetting) -> None:
        arm, seen = vetting.arm, vetting.observation
        arm.as_saved, arm.model_inputs = seen.saved_graph and arm.mode == "graph", seen.model_inputs
        if seen.saved_graph and arm.mode == "eager":
            arm.fail("skipped", NO_EAGER_FORM)
            return
        reference = self._eager.get(arm.form) or next(iter(self._eager.values()), None)
        if failure := seen.failure or self._unexpected_raise(vetting, reference):
            refused = failure.kind == "raises" and arm.mode != "eager" and reference
            is_rival = arm.mode in RIVAL_RUNTIMES  # A converter may also crash, or take too long.
            self._fail(vetting, failure, "unsupported" if refused or is_rival else None)
            return
        arm.counts, arm.private_bytes = counts_of(seen, arm.mode), seen.private_bytes
        arm.written, arm.settings = seen.written, seen.settings
        arm.left_out = (reference or vetting).observation.raising_calls
        if runs_a_graph(arm.mode):
            arm.expected_traces, arm.constant = seen.expected_traces, seen.constant
        if self._subject.is_built_in and (places := places_with_nan(seen, or_infinity=True)):
            self._fail(vetting, Failure(kind="raises", reason=f"{named(places)} is not finite"))
            return
        arm.unchecked = [*_raising_note((reference or vetting).observation), *unchecked(seen)]
        if reference:
            self._compare(vetting, reference)
        elif not arm.is_reference:
            arm.unchecked.append("it does not run eagerly, so there was nothing to compare with")
        if arm.is_reference:
            self._eager[arm.form] = vetting

    def _fail(self, vetting: Vetting, failure: Failure, status: Status | None = None) -> None:
        vetting.failure = failure
        status = status or STATUS_OF_FAILURE.get(failure.kind, "failed")
        vetting.arm.fail(status, failure.reason, failure.line)

    def _unexpected_raise(self, vetting: Vetting, reference: Vetting | None) -> Failure | None:
        """Find a call that raises unexpectedly. A user's may rightly raise, if eagerly too."""
        calls, raising = vetting.observation.calls, vetting.observation.raising_calls
        allowed = reference.observation.raising_calls if reference else []
        if vetting.arm.is_reference and self._subject.inputs and len(raising) < len(calls):
            allowed = raising
        for index, call in enumerate(calls):
            if call.failure and (index not in allowed or call.failure.kind != "raises"):
                return call.failure
        return None

    def _compare(self, vetting: Vetting, reference: Vetting) -> None:
        arm = vetting.arm
        found = self.controls.compare(
            reference.arm, reference.observation, arm, vetting.observation
        )
        vetting.agreement = found
        arm.random_results = len(found.unmatched_places)
        if found.rounded_places and not found.difference:
            arm.unchecked.append(rounding_note(found.rounded_places))
        if found.difference:
            baseline = Baseline.SAVED if reference.arm.as_saved else Baseline.EAGER
            arm.fail("differs", difference_text(found.difference, baseline.there))


def _raising_note(seen: Observation) -> Iterator[str]:
    """Note the calls that raise in every mode. The mode is still "ok", but not for them."""
    failures = [(n, call.failure) for n, call in enumerate(seen.calls, 1) if call.failure]
    for number, first in failures[:1]:
        count = f"{len(failures)} of {len(seen.calls)} calls raised"
        where = f" (at {first.line})" if first.line else ""
        yield f"{count}, and gave nothing to compare or time. Call {number}: {first.reason}{where}"


def vet_arms(measurement: Measurement) -> list[Vetting]:
    """Vet every environment's arms. Raise InputError if a user's function loads in none."""
    by_environment: list[Vetter] = []
    # A configuration is compared with the first of its release, and that with the release before.
    before: Vetter | None = None
    for environment in measurement.environments:
        measurement.session.launchers([environment])
        by_environment.append(vetter := Vetter(measurement, environment))
        vetter.run_all()
        if before:
            _note_result_changes(before, vetter, measurement.record)
            if before.environment.unconfigured_label == environment.unconfigured_label:
                vetter.discard_values()
                continue
            before.discard_values()
        before = vetter
    assert before
    before.discard_values()
    require_loaded(measurement, [vetter.done[0] for vetter in by_environment])
    done = [vetting for vetter in by_environment for vetting in vetter.done]
    _leave_out_the_same_calls(done)
    return done


def require_loaded(measurement: Measurement, eager_vettings: list[Vetting]) -> None:
    failure = eager_vettings[-1].failure
    must_load = measurement.subject.inputs or measurement.record.command == "check"
    if failure and must_load and all(vetting.did_not_load for vetting in eager_vettings):
        if failure.kind == "bad-target":
            raise InputError(failure.reason)
        where = f"\n  at {failure.line}" if failure.line else ""
        what = f"{LOAD_FAILURES[failure.kind]} {failure.reason}{where}"
        hint = _what_to_install(failure, measurement.environments[-1])
        raise InputError(f"Loading {measurement.subject.workload} {what}{hint}")


def _what_to_install(failure: Failure, environment: Environment) -> str:
    if failure.reason.startswith("ModuleNotFoundError"):
        return "\nAdd the package that it needs with --with, or name your own Python with --tf."
    if failure.reason.startswith("ImportError") and environment.extras:
        return "\nThe packages of --with may not work together. Try --with 'NAME==VERSION'."
    return ""


def _note_result_changes(old: Vetter, new: Vetter, record: Record) -> None:
    """Compare results across environments. In a run, `unchecked` is only about eager, and stays."""
    for before, after in zip(old.done, new.done, strict=True):
        if before.arm.is_timed and after.arm.is_timed:
            random = before.agreement.random_places | after.agreement.random_places
            after.arm.result_changes, notes = compare_sides(
                old.controls, before.arm, before.observation, after.observation, random
            )
            if has_other_keras(record, before.arm, after.arm):
                after.arm.result_changes = [
                    from_same_weights(
                        change, (old.controls, new.controls), (before.arm, after.arm), random
                    )
                    for change in after.arm.result_changes
                ]
            after.arm.compared_with = before.arm.install
            after.arm.unchecked += notes if record.command == "compare" else []


def _leave_out_the_same_calls(vettings: list[Vetting]) -> None:
    """Have all environments timed on the same calls, if there are any that all can make."""
    timed = [vetting for vetting in vettings if vetting.arm.is_timed]
    anywhere = {index for vetting in timed for index in vetting.arm.left_out}
    if all(set(range(len(vetting.observation.calls))) - anywhere for vetting in timed):
        for vetting in timed:
            vetting.arm.left_out = sorted(anywhere)
