"""Runs a user's function in each mode and under the remedies that fit, and gathers the findings."""

import time
from collections.abc import Iterator
from dataclasses import replace

from tfspeedup.advice import hidden_costs, silent_changes
from tfspeedup.advice.failures import failure_finding
from tfspeedup.advice.findings import Advice, Finding, arm_in
from tfspeedup.advice.remedies import Retracing, retrace_findings
from tfspeedup.advice.retracing import fitting_remedies, retrace_causes
from tfspeedup.advice.verdict import decide
from tfspeedup.commands.trials import Trial, Trials, require_loaded
from tfspeedup.engine.measurement import Measurement
from tfspeedup.engine.progress import Progress
from tfspeedup.engine.session import Settings, open_session
from tfspeedup.engine.timing.scheduler import time_rounds
from tfspeedup.environments.environment import Environment
from tfspeedup.modes import DEFAULT_MODES
from tfspeedup.records import Arm, Record
from tfspeedup.store import new_run_id
from tfspeedup.subjects.subject import Subject

MAX_COMPILED_TRACES = 12
MIN_ROUNDS = 3
MAX_ROUNDS = 12
# Past the fewest rounds, another starts only this early; later if the verdict is still open.
DECIDED_BUDGET_S = 22
UNDECIDED_BUDGET_S = 60


def check_subject(
    subject: Subject, environment: Environment, settings: Settings, progress: Progress
) -> Advice:
    settings = replace(settings, span_s=0, turns_budget_s=0.2, rounds_per_parent=2)
    with open_session(settings, progress.notify) as session:
        began = time.monotonic()
        measurement = Measurement.new(session, subject, [environment], new_run_id(), "check")
        examination = Examination(measurement, progress)

        def wanted(record: Record) -> list[Arm]:
            if record.rounds >= MIN_ROUNDS:
                undecided = examination.advice().verdict == "unsure" and record.arms[0].is_timed
                budget = UNDECIDED_BUDGET_S if undecided else DECIDED_BUDGET_S
                if record.rounds >= MAX_ROUNDS or time.monotonic() - began > budget:
                    return []
            return [arm for arm in record.arms if arm.is_timed]

        time_rounds([measurement], wanted, progress)
    return examination.advice()


class Examination:
    """Making one runs the untimed trials. Rounds that are added later sharpen its advice."""

    def __init__(self, measurement: Measurement, progress: Progress) -> None:
        self._progress, self._record = progress, measurement.record
        self._trials = Trials(measurement, measurement.environments[0], diagnose=True)
        progress.plan(len(DEFAULT_MODES) * (1 + MIN_ROUNDS))
        self._by_mode: dict[str, Trial] = {}
        for mode in DEFAULT_MODES:
            progress.begin(f"Checking {mode}")
            skip = self._why_skip_xla() if mode == "xla" else None
            self._by_mode[mode] = self._trials.run(None, mode, skip)
            require_loaded(measurement, [self._by_mode["eager"]])
            progress.advance(1)
        causes = retrace_causes(self._by_mode["graph"].observation)
        self._retracing = None if causes is None else Retracing(causes)
        if self._retracing and self._record.arms[0].is_timed:
            self._find_cure(self._retracing)
        self._trials.discard_values()

    def _why_skip_xla(self) -> str | None:
        """XLA would repeat these faults of the graph, and take far longer over them."""
        graph = self._by_mode["graph"]
        if graph.failure and graph.failure.kind == "timeout":
            return "plain graph mode hangs"
        if graph.observation.traces > MAX_COMPILED_TRACES:
            return "plain graph mode retraces, and XLA would compile each trace"
        return None

    def _find_cure(self, retracing: Retracing) -> None:
        for mode in fitting_remedies(retracing.causes):
            self._progress.begin(f"Trying {mode}")
            trial = self._trials.run(None, mode)
            arm, seen = trial.arm, trial.observation
            if arm.status != "ok":
                why = "it raises" if arm.status != "differs" else "results differ"
            elif retrace_causes(seen) or seen.traces >= self._by_mode["graph"].observation.traces:
                why = "it still retraces"
            else:
                retracing.cure, self._by_mode[mode] = mode, trial
                return
            retracing.failed[mode] = why
            self._record.arms.pop()

    def advice(self) -> Advice:
        findings = list(self._findings())
        written = self._by_mode["eager"].observation.written
        return Advice(decide(self._record, findings, written), findings, self._record, written)

    def _findings(self) -> Iterator[Finding]:
        seen = {mode: trial.observation for mode, trial in self._by_mode.items()}
        eager, graph, xla = (arm_in(self._record, mode) for mode in DEFAULT_MODES)
        # XLA needs the graph, so it shares the graph's failure.
        for arm in (eager, graph, xla) if graph.is_timed else (eager, graph):
            if failure := failure_finding(arm, self._by_mode[arm.mode].failure):
                yield failure
        if self._retracing:
            yield from retrace_findings(self._retracing, self._record, seen)
        traced_once = seen[(self._retracing and self._retracing.cure) or "graph"]
        yield from silent_changes.graph_findings(graph, seen["eager"], traced_once)
        yield from silent_changes.xla_findings(graph, xla)
        yield from hidden_costs.eager_traces(seen["eager"])
        yield from hidden_costs.graph_costs(seen["graph"])
        for mode in ("graph", "xla"):
            yield from hidden_costs.xla_recompiles(mode, seen[mode])
