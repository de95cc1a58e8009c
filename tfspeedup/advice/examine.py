"""Runs a user's function in each mode and under the remedies that fit, and gathers the findings."""

import time
from collections.abc import Iterator

from tfspeedup.advice import hidden_costs, silent_changes
from tfspeedup.advice.failures import failure_finding
from tfspeedup.advice.findings import Advice, Finding, arm_in
from tfspeedup.advice.remedies import Retracing, retrace_findings, traces_of
from tfspeedup.advice.retracing import fitting_remedies, retrace_causes
from tfspeedup.advice.verdict import decide
from tfspeedup.engine.cases import USER_MODES, user_case
from tfspeedup.engine.installs import Install, resolve_install
from tfspeedup.engine.measurement import Measurement
from tfspeedup.engine.progress import Progress
from tfspeedup.engine.rounds import run_round
from tfspeedup.engine.session import Settings, open_session
from tfspeedup.store import new_run_id

CHECKED_CALLS = 64
MAX_COMPILED_TRACES = 12
MIN_ROUNDS = 3
MAX_ROUNDS = 12
# Past the fewest rounds, another starts only this early; later if the verdict is still open.
DECIDED_BUDGET_S = 22
UNDECIDED_BUDGET_S = 60


def check(
    target: str,
    *,
    inputs: str = "inputs",
    tf: str | None = None,
    device: str = "cpu",
    fork: bool = True,
    timeout_s: float = 60,
    progress: Progress | None = None,
) -> Advice:
    """Should `FILE.py:FUNCTION` be decorated? Raises InputError if it cannot be loaded."""
    progress = progress or Progress()
    case = user_case(target, inputs)
    settings = Settings(device, fork=fork, timeout_s=timeout_s, span_s=0, turns_budget_s=0.2)
    install = resolve_install(tf, device, progress.notify)
    with open_session(settings, progress.notify) as session:
        began = time.monotonic()
        measurement = Measurement.new(session, case, new_run_id(), "check")
        record = measurement.record
        examination = Examination(measurement, install, progress)
        while any(arm.is_timed for arm in record.arms) and record.rounds < MAX_ROUNDS:
            if record.rounds >= MIN_ROUNDS:
                undecided = examination.advice().verdict == "unsure" and record.arms[0].is_timed
                budget = UNDECIDED_BUDGET_S if undecided else DECIDED_BUDGET_S
                if time.monotonic() - began > budget:
                    break
                progress.plan(1)
            progress.begin(f"Timing, round {record.rounds + 1}")
            run_round(session, [install], [(measurement, record.arms)])
            progress.advance(1)
    return examination.advice()


class Examination:
    """Making one runs the untimed trials. Rounds that are added later sharpen its advice."""

    def __init__(self, measurement: Measurement, install: Install, progress: Progress) -> None:
        self._measurement, self._install, self._progress = measurement, install, progress
        self._record = measurement.record
        self._trials = measurement.trials(CHECKED_CALLS, diagnose=True)
        progress.plan(len(USER_MODES) + MIN_ROUNDS)
        self._evidence = {}
        for mode in USER_MODES:
            progress.begin(f"Checking {mode}")
            skip = self._why_skip_xla() if mode == "xla" else None
            self._evidence[mode] = measurement.try_arm(self._trials, install, None, mode, skip)
            progress.advance(1)
        causes = retrace_causes(self._evidence["graph"])
        self._retracing = None if causes is None else Retracing(causes)
        if self._retracing and self._record.arms[0].is_timed:
            self._find_cure(self._retracing)

    def _why_skip_xla(self) -> str | None:
        """XLA would repeat these faults of the graph, and take far longer over them."""
        graph = self._evidence["graph"]
        if graph.failure and graph.failure.kind == "timeout":
            return "plain graph mode hangs"
        if graph.reply and traces_of(graph) > MAX_COMPILED_TRACES:
            return "plain graph mode retraces, and XLA would compile each trace"
        return None

    def _find_cure(self, retracing: Retracing) -> None:
        for mode in fitting_remedies(retracing.causes):
            self._progress.begin(f"Trying {mode}")
            evidence = self._measurement.try_arm(self._trials, self._install, None, mode)
            arm = self._record.arms[-1]
            if arm.status != "ok":
                why = "it raises" if arm.status != "differs" else "results differ"
            elif retrace_causes(evidence) or traces_of(evidence) >= traces_of(
                self._evidence["graph"]
            ):
                why = "it still retraces"
            else:
                retracing.cure, self._evidence[mode] = mode, evidence
                return
            retracing.failed[mode] = why
            self._record.arms.pop()

    def advice(self) -> Advice:
        findings = list(self._findings())
        written = self._evidence["eager"].built.get("written")
        return Advice(decide(self._record, findings, written), findings, self._record, written)

    def _findings(self) -> Iterator[Finding]:
        evidence = self._evidence
        eager, graph, xla = (arm_in(self._record, mode) for mode in USER_MODES)
        # XLA needs the graph, so it shares the graph's failure.
        for arm in (eager, graph, xla) if graph.is_timed else (eager, graph):
            if failure := failure_finding(arm, evidence[arm.mode]):
                yield failure
        if self._retracing:
            yield from retrace_findings(self._retracing, self._record, evidence)
        traced_once = evidence[(self._retracing and self._retracing.cure) or "graph"]
        yield from silent_changes.graph_findings(graph, evidence["eager"], traced_once)
        yield from silent_changes.xla_findings(graph, xla)
        yield from hidden_costs.eager_traces(evidence["eager"])
        yield from hidden_costs.graph_costs(evidence["graph"])
        for mode in ("graph", "xla"):
            yield from hidden_costs.xla_recompiles(mode, evidence[mode])
