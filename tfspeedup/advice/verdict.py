"""From findings and times to one word."""

from collections.abc import Sequence

from tfspeedup.advice.findings import Finding, Verdict, arm_in
from tfspeedup.records import Record
from tfspeedup.stats.estimates import ratio

FAULTS = ("retrace", "differs", "side-effect", "raises", "crashes", "timeout")
# A smaller gain does not repay a graph's restrictions, nor XLA's on top of those.
WORTHWHILE = 1.1


def decide(record: Record, findings: Sequence[Finding], written: str | None) -> Verdict:
    eager, graph, xla = (arm_in(record, mode) for mode in ("eager", "graph", "xla"))
    has_fault = any(f.mode == "graph" and f.kind in FAULTS for f in findings)
    if not eager.is_timed:
        needs_graph = written and graph.status == "ok" and not has_fault
        return "decorate" if needs_graph else "unsure"
    if has_fault:
        return "fix-first"
    speedup = ratio(eager, graph)
    compiled = []
    if xla.status == "ok" and not any(finding.mode == "xla" for finding in findings):
        compiled = [gain for other in (eager, graph) if (gain := ratio(other, xla))]
    if compiled and all(gain.low > 1 and gain.value > WORTHWHILE for gain in compiled):
        return "compile"
    if speedup and speedup.low > 1 and speedup.value > WORTHWHILE:
        return "decorate"
    if speedup and all(gain.high < WORTHWHILE for gain in [speedup, *compiled[:1]]):
        return "keep-eager"
    return "unsure"
