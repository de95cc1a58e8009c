"""A case's rows against one baseline. Every table and chart shows this.

The baseline is its fastest eager form, unless users have a graph by default, as with Keras's fit.
A form that is written for graphs is slow eagerly, so its speedup over itself would flatter it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from tfspeedup.modes import RIVAL_RUNTIMES, runs_a_graph
from tfspeedup.records.hardware import Replication
from tfspeedup.records.record import Arm, Record
from tfspeedup.stats.estimates import Estimate, estimate, ratio
from tfspeedup.stats.summary import Summary, builds_graphs, summarise


@dataclass(frozen=True)
class Answer:
    rows: list[Summary]
    """Each speedup and break-even is over the baseline."""
    baseline: Summary | None

    @property
    def is_over_default(self) -> bool:
        """Whether the baseline is a library's own graph, so that no speedup is one over eager."""
        return bool(self.baseline and not self.baseline.arm.is_reference)

    @property
    def best_xla(self) -> Summary | None:
        return _fastest(row for row in self.rows if is_compiled(row.arm))

    @property
    def best(self) -> Summary | None:
        """The headline row: the fastest graph, or XLA if there is no other."""
        own = (row for row in self.rows if row.arm.mode not in RIVAL_RUNTIMES)
        graphs = (row for row in own if runs_a_graph(row.arm.mode) and not is_compiled(row.arm))
        return _fastest(graphs) or self.best_xla

    @property
    def xla_gain(self) -> Estimate | None:
        """XLA's speedup over the fastest plain graph."""
        best, xla = self.best, self.best_xla
        return ratio(best.arm, xla.arm) if best and xla and best is not xla else None

    @property
    def replication(self) -> Replication | None:
        """The replicas and devices of a distributed workload. Early records do not say."""
        found = (sample.replication for row in self.rows for sample in row.arm.samples)
        return next(filter(None, found), None)

    def row(self, form: str | None, mode: str) -> Summary | None:
        return next((r for r in self.rows if (r.arm.form, r.arm.mode) == (form, mode)), None)


def answer_for(record: Record, install: str) -> Answer:
    arms = [arm for arm in record.arms if arm.install == install]
    has_default = any(arm.label == record.baseline and arm.status == "ok" for arm in arms)
    eager = [
        (time.value, arm)
        for arm in arms
        if (arm.label == record.baseline if has_default else arm.is_reference)
        if arm.status == "ok" and (time := estimate(arm, "steady_s"))
    ]
    if not eager:
        return Answer([summarise(record, arm) for arm in arms], None)
    # Code that builds a graph on every call, as Dataset.reduce and pfor do, is not eager code.
    # It is the baseline only if there is no other, and then no speedup over it is fair.
    _, baseline = min(eager, key=lambda pair: (builds_graphs(pair[1]), pair[0]))
    inflated = builds_graphs(baseline) and not has_default
    rows = [
        replace(summarise(record, arm, baseline), inflated=inflated and runs_a_graph(arm.mode))
        for arm in arms
    ]
    base = next(row for row in rows if row.arm is baseline)
    return Answer([_beside(row, base) for row in rows], base)


def _beside(row: Summary, baseline: Summary) -> Summary:
    """Gives the row the time that agrees with its speedup.

    Its own mean would not: the machine's speed drifts, and the speedup, which compares turns
    that were taken side by side, is the surer figure.
    """
    if not (row.speedup and row.steady and baseline.steady):
        return row
    return replace(row, steady=row.steady.moved_to(baseline.steady.value / row.speedup.value))


def is_compiled(arm: Arm) -> bool:
    return "xla" in arm.mode.split("+")


def _fastest(rows: Iterable[Summary]) -> Summary | None:
    """Pick the fastest by its paired speedup, and not by a time that drifts with the machine."""
    paired = [(row.speedup.value, row) for row in rows if row.speedup]
    return max(paired, key=lambda pair: pair[0])[1] if paired else None
