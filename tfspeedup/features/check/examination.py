"""Runs a function in each mode and under the remedies that fit, untimed, and gathers findings."""

from collections.abc import Iterator

from tfspeedup.diagnose.difference_text import difference_text
from tfspeedup.diagnose.failing import diagnose_failure
from tfspeedup.diagnose.findings import Diagnosis, Finding
from tfspeedup.diagnose.rules.failed_call import WITHOUT_XLA
from tfspeedup.diagnose.rules.other_object import LostLoss
from tfspeedup.diagnose.rules.other_result import Baseline
from tfspeedup.diagnose.silent_changes import changed_objects, xla_change
from tfspeedup.engine.measurement import Measurement
from tfspeedup.engine.progress import Progress
from tfspeedup.errors import InputError
from tfspeedup.features.check.advice import Advice, Verdict
from tfspeedup.features.check.called_functions import examine_helpers, function_counts
from tfspeedup.features.check.cause_search import CauseSearch
from tfspeedup.features.check.coverage import coverage
from tfspeedup.features.check.gradients import Gradients, compare_gradients
from tfspeedup.features.check.graph_changes import changes_between, effects_lost, stale_reads
from tfspeedup.features.check.hidden_costs import hidden_costs, recompiling
from tfspeedup.features.check.in_place import InPlace, verify_in_place, wrap_instead
from tfspeedup.features.check.leaks import leak_findings, seeding_notes
from tfspeedup.features.check.saved_graphs import NoEagerForm
from tfspeedup.features.check.tried_remedies import (
    MAX_COMPILED_TRACES,
    Retracing,
    retrace_findings,
    try_remedies,
)
from tfspeedup.features.check.verdict import COSTS, WORTHWHILE, decide
from tfspeedup.modes import DEFAULT_MODES
from tfspeedup.records.experiments import GRADIENT_CALLS, ExperimentResults, Placement
from tfspeedup.records.observations import Failure, Observation
from tfspeedup.stats.differences import differences, has_values
from tfspeedup.stats.tolerance import FLOAT32_TOLERANCE
from tfspeedup.vetting.arms import Vetter, Vetting, require_loaded
from tfspeedup.vetting.controls import Controls, new_failure

MAX_FRESH_TRACES = 4


class Examination:
    """Vets each mode when it is made, and gives advice, which later rounds sharpen."""

    def __init__(
        self, measurement: Measurement, progress: Progress, program_calls: int | None = None
    ) -> None:
        self._progress, self._record = progress, measurement.record
        self._program_calls = program_calls
        measurement.placement = self._placement = Placement()
        self._target = measurement.subject.function
        self._form, self._listed_modes = next(iter(measurement.subject.modes_by_form.items()))
        self._vetter = Vetter(measurement, measurement.environments[0], diagnose=True)
        self._reading_ahead = Controls(measurement, self._vetter.calls, read_ahead=True)
        calls = min(self._vetter.calls, GRADIENT_CALLS)
        self._differentiating = Controls(measurement, calls, differentiate=True)
        self._is_built_in = measurement.subject.is_built_in
        self._by_mode: dict[str, Vetting] = {}
        self._retracing: Retracing | None = None
        self._baseline = Baseline.EAGER
        """What the graph's difference, if it has one, was found against."""
        self._shown = ExperimentResults()
        """What experiments showed of the difference of the graph, or else of XLA."""
        self._runs_without_grappler = False
        self._gradients = Gradients()
        self._in_place = InPlace()
        self._of_helpers: list[Finding] = []
        try:
            self._run_modes(measurement)
            if self._record.arms[0].is_timed:
                self._of_helpers = examine_helpers(self._vetter, progress)
            self._retracing = try_remedies(
                self._vetter, self._reading_ahead, self._record, progress
            )
            if remedied := self._retracing and self._retracing.remedied:
                self._by_mode[remedied.arm.mode] = remedied
            self._examine_frozen_state()
            self._examine_stateless_draws()
            self._find_cause()
            self._examine_failure()
            self._examine_gradients()
            self._examine_the_edit()
            self._has_values = has_values(self._by_mode["eager"].observation)
        finally:
            self._vetter.discard_values()
            self._reading_ahead.discard_values()
            self._differentiating.discard_values()

    def _run_modes(self, measurement: Measurement) -> None:
        for mode in DEFAULT_MODES:
            self._progress.begin(f"Checking {mode}")
            skip = self._why_skip(mode)
            self._by_mode[mode] = self._vetter.run(self._form, mode, skip)
            eager = self._by_mode["eager"]
            require_loaded(measurement, [eager])
            if eager.observation.saved_graph:
                raise NoEagerForm
            if eager.arm.status == "skipped":
                raise InputError(f"{measurement.subject.title} cannot run: {eager.arm.reason}")
            self._progress.advance(1)

    def _why_skip(self, mode: str) -> str | None:
        if mode != "eager" and (method := self._keras_step):
            return f"Keras has compiled {method} already"
        if mode != "xla":
            return None
        # XLA would repeat these faults of the graph, and take far longer over them.
        graph = self._by_mode["graph"]
        if "xla" not in self._listed_modes:
            return "the workload does not have this mode"
        if graph.failure and graph.failure.kind == "timeout":
            return "plain graph mode hangs"
        if graph.observation.traces > MAX_COMPILED_TRACES:
            return "plain graph mode retraces, and XLA would compile each trace"
        return None

    @property
    def _keras_step(self) -> str | None:
        eager = self._by_mode["eager"].observation
        return None if eager.written or self._is_built_in else eager.keras_step

    def _examine_frozen_state(self) -> None:
        """Trace anew, to find frozen state that moves results by less than any tolerance."""
        eager, graph = self._by_mode["eager"], self._by_mode["graph"]
        expected, seen = eager.observation, graph.observation
        if self._is_built_in or self._retracing or {eager.arm.status, graph.arm.status} != {"ok"}:
            return
        changes = {read.first_change for read in stale_reads(expected, seen)}
        # State that cannot be seen may show in entries that are too small for the usual test.
        if not changes and not graph.agreement.same_draws:
            small = differences(expected, seen, variables=False, strict=FLOAT32_TOLERANCE)
            changes = {difference.call for difference in small if difference.call}
        if changes:
            self._progress.begin("Tracing it anew")
            calls = [*sorted(changes)[: MAX_FRESH_TRACES - 1], len(seen.calls) - 1]
            if found := self._vetter.controls.stale_trace(graph.arm, seen, calls):
                graph.agreement.difference, self._baseline = found, Baseline.NEW_TRACE
                graph.arm.fail("differs", difference_text(found, self._baseline.there))

    def _examine_stateless_draws(self) -> None:
        """Compare the numbers that the user's seed fixes, which matched draws must not excuse."""
        eager, graph, xla = (self._by_mode[mode] for mode in DEFAULT_MODES)
        clues = [clue for clue in eager.observation.clues if clue.kind == "stateless-op"]
        if not (clues and xla.arm.status == "ok" and xla.agreement.same_draws):
            return
        found = differences(eager.observation, xla.observation, variables=True)
        # A place that is random in the plain graph too says least.
        if first := min(
            found, key=lambda d: d.place in graph.agreement.random_places, default=None
        ):
            xla.agreement.difference, xla.agreement.clues = first, clues
            xla.arm.fail("differs", difference_text(first))

    def _find_cause(self) -> None:
        eager, graph, xla = (self._by_mode[mode] for mode in DEFAULT_MODES)
        other = xla if graph.arm.status == "ok" else graph
        difference = other.agreement.difference
        # These experiments compare values, and a seed's or a distribution's fault has none.
        if not difference or (difference.call is None and difference.variable is None):
            return
        if difference.in_seeds or any(c.kind == "stateless-op" for c in other.agreement.clues):
            return
        self._progress.begin("Looking for the cause")
        search = CauseSearch(self._vetter.controls, eager, other, difference)
        if other is xla:
            self._shown = ExperimentResults(first_line=search.first_line())
        elif self._baseline is Baseline.NEW_TRACE:
            self._shown = ExperimentResults(is_stale=True)
        else:
            lost = effects_lost(eager.observation, graph.observation)
            self._shown = search.in_graph(any(found.cause.kind == "differs" for found in lost))

    def _examine_failure(self) -> None:
        """Try a graph without Grappler, if it fails for no known reason."""
        eager, graph = self._by_mode["eager"], self._by_mode["graph"]
        expected, failure = eager.observation, graph.failure
        if not failure or graph.arm.is_timed or eager.arm.status != "ok":
            return
        if not diagnose_failure(failure, "graph", expected.calls, expected.clues).cause.remedy():
            self._progress.begin("Looking for the cause")
            plain = self._vetter.controls.run(graph.arm, without_grappler=True)
            self._runs_without_grappler = not new_failure(expected, plain)

    def _examine_gradients(self) -> None:
        """Compare a caller's gradients."""
        # A built-in workload has no caller, and a function that retraces is to be fixed first.
        eager, graph, xla = (self._by_mode[mode].arm for mode in DEFAULT_MODES)
        if self._is_built_in or self._retracing or {eager.status, graph.status} != {"ok"}:
            return
        if self._record.is_model:  # It is checked for serving, where only its values are used.
            return
        self._progress.begin("Taking gradients through it")
        compiles_once = not recompiling(self._by_mode["xla"].observation.calls)
        arms = [graph, xla] if xla.status == "ok" and compiles_once else [graph]
        self._gradients = compare_gradients(self._differentiating, eager, arms)

    def _examine_the_edit(self) -> None:
        """Verify the decorator in the source. So far the function was only wrapped from outside."""
        eager, graph, xla = (self._by_mode[mode] for mode in DEFAULT_MODES)
        expected = eager.observation
        if self._retracing or {eager.arm.status, graph.arm.status} != {"ok"}:
            return
        if not (expected.definition or expected.written):
            return
        self._progress.begin("Decorating it in its source")
        if expected.definition and not expected.written:
            self._placement.definition = expected.definition.model_dump()
        unsound = {fault.mode for fault in self._gradients.faults()}
        if "graph" in unsound:
            return
        sound = [v for v in (graph, xla) if v.arm.status == "ok" and v.arm.mode not in unsound]
        differentiating = self._differentiating if self._gradients.agreements else None
        self._in_place = verify_in_place(self._vetter.controls, differentiating, eager, sound)
        # The rounds time what is advised. A layer's __call__ stays outside a graph on its `call`.
        self._placement.inside_layer = expected.is_layer_call and not self._fails_in_place

    @property
    def _fails_in_place(self) -> bool:
        return bool(self._in_place.fault and self._in_place.fault.mode == "graph")

    def advice(self, worthwhile: float = WORTHWHILE) -> Advice:
        seen = {mode: vetting.observation for mode, vetting in self._by_mode.items()}
        agreements = {mode: vetting.agreement for mode, vetting in self._by_mode.items()}
        findings = list(self._findings(seen))
        covered = coverage(
            self._record, seen, agreements, self._has_values, self._gradients, self._in_place
        )
        written, calls = seen["eager"].written, self._program_calls
        unverified = covered.unverified_modes
        verdict = decide(self._record, findings, written, calls, unverified, worthwhile)
        if self._keras_step and verdict == "unsure":
            verdict = "keep-eager"
        if self._in_place.fault:
            findings.append(self._edit_finding(self._in_place.fault, findings, verdict))
            verdict = decide(self._record, findings, written, calls, unverified, worthwhile)
        functions = list(map(function_counts, seen["eager"].functions))
        notes = list(seeding_notes(seen["eager"]))
        has_def = seen["eager"].definition or self._is_built_in or self._record.is_model
        wrap = None if has_def else self._wrapped_name
        form = wrap, self._fails_in_place, self._keras_step
        return Advice(
            verdict, findings, self._record, written, covered, functions, calls, notes, *form
        )

    @property
    def _wrapped_name(self) -> str:
        is_call = self._by_mode["eager"].observation.is_layer_call
        return self._target.rpartition(".")[0] or "model" if is_call else self._target

    def _edit_finding(
        self, fault: Diagnosis, others: list[Finding], if_wrapped: Verdict
    ) -> Finding:
        """Word the edit's fault, and offer the wrapper if that has no fault of its own."""
        if fault.mode == "xla":
            return fault.finding(remedy=WITHOUT_XLA)
        if any(found.mode == "graph" and found.kind not in COSTS for found in others):
            return fault.finding()
        if if_wrapped == "keep-eager":
            return fault.finding(remedy="Leave it undecorated. Wrapped, it is right but no faster.")
        mode = "xla" if if_wrapped == "compile" else "graph"
        has_gradients = mode in self._gradients.agreements
        remedy = wrap_instead(self._wrapped_name, mode, self._record, has_gradients)
        return fault.finding(remedy=remedy)

    def _findings(self, seen: dict[str, Observation]) -> Iterator[Finding]:
        faults = [found.finding() for found in self._failures(seen["eager"])]
        if self._retracing:
            faults += retrace_findings(self._retracing, self._record, seen)
        faults += [*self._of_helpers, *self._silent_changes(seen)]
        yield from faults
        is_sound = all(fault.mode != "graph" for fault in faults) and not self._fails_in_place
        costs = hidden_costs(seen["eager"], seen["graph"], seen["xla"], is_sound)
        yield from (found.finding() for found in costs)
        yield from leak_findings({mode: seen[mode] for mode in DEFAULT_MODES})

    def _failures(self, eager: Observation) -> Iterator[Diagnosis]:
        # XLA needs the graph, so it would only repeat the graph's failure.
        graph_works = self._by_mode["graph"].arm.is_timed
        for mode in DEFAULT_MODES if graph_works else ("eager", "graph"):
            arm, failure = self._by_mode[mode].arm, self._by_mode[mode].failure
            if not (arm.is_timed or arm.status == "skipped"):
                # An arm that failed in a timed round has only what the record holds.
                failure = failure or Failure(kind="crashes", reason=arm.reason or "", line=arm.line)
                yield diagnose_failure(
                    failure,
                    mode,
                    eager.calls,
                    eager.clues,
                    runs_without_grappler=self._runs_without_grappler,
                )

    def _silent_changes(self, seen: dict[str, Observation]) -> Iterator[Finding]:
        graph, xla = (self._by_mode[mode].agreement for mode in ("graph", "xla"))
        retracing = self._retracing or Retracing([])
        remedy = retracing.remedied
        if retracing.freezing and not (remedy or graph.difference):
            # How it differs says little, since a remedy makes all inputs before the first call.
            frozen = retracing.freezing.observation
            for found in changes_between(seen["eager"], frozen, None, values_unchecked=True):
                yield found.finding("Once it stops retracing:")
        else:
            changes = changes_between(
                seen["eager"],
                remedy.observation if remedy else seen["graph"],
                graph.difference,
                graph.clues,
                values_unchecked=bool(graph.unmatched_places),
                baseline=self._baseline,
                shown=self._shown,
            )
            unused = LostLoss if self._record.is_model else ()
            yield from (found.finding() for found in changes if not isinstance(found.cause, unused))
        if xla.difference and self._by_mode["graph"].arm.status == "ok":
            yield xla_change(xla.difference, xla.clues, first_line=self._shown.first_line).finding()
        if self._record.is_model:
            return
        eager = seen["eager"]
        objects = changed_objects(eager.calls, seen["graph"].calls, bool(eager.written))
        unlinked = self._gradients.unlinked_results()
        yield from (found.finding() for found in (*objects, *self._gradients.faults(), *unlinked))
