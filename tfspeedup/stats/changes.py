"""What the records of a `compare` say has changed between its two installs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tfspeedup.records import Arm, InstallInfo, Record
from tfspeedup.stats.estimates import Estimate, log_ratios
from tfspeedup.stats.verdicts import Cell, Verdict

METRICS = ("steady_s", "first_call_s", "trace_s")
COMPARED_COUNTS = ("traces", "xla_compiles", "graph_nodes", "python_calls", "graphs_per_call")
WORST_FIRST: tuple[Verdict, ...] = ("slower", "faster", "unsure", "same")


@dataclass(frozen=True)
class Change:
    record: Record
    old: Arm
    new: Arm
    metric: str
    ratio: Estimate
    verdict: Verdict
    rounds: int

    @property
    def changed_counts(self) -> dict[str, list[int]]:
        return changed_counts(self.old, self.new)


@dataclass(frozen=True)
class StatusChange:
    record: Record
    old: Arm
    new: Arm

    @property
    def is_regression(self) -> bool:
        return self.old.status == "ok" and self.new.status != "skipped"

    @property
    def reason(self) -> str | None:
        return self.new.reason or self.old.reason


@dataclass(frozen=True)
class Comparison:
    old: InstallInfo
    new: InstallInfo
    changes: list[Change]
    """The worst first."""
    status_changes: list[StatusChange]
    """Also holds the modes that failed under both installs."""

    @property
    def has_regression(self) -> bool:
        slower = any(change.verdict == "slower" for change in self.changes)
        return slower or any(change.is_regression for change in self.status_changes)

    @property
    def has_failure(self) -> bool:
        return any(change.new.status == "failed" for change in self.status_changes)


def changed_counts(old: Arm, new: Arm) -> dict[str, list[int]]:
    pairs = {
        name: [getattr(arm.counts, name, None) for arm in (old, new)] for name in COMPARED_COUNTS
    }
    return {
        name: [before, after]
        for name, (before, after) in pairs.items()
        if before is not None and after is not None and before != after
    }


def changed_versions(old: InstallInfo, new: InstallInfo) -> dict[str, tuple[str, str]]:
    pairs = {
        name: (old.versions.get(name, "none"), new.versions.get(name, "none"))
        for name in old.versions | new.versions
    }
    names = sorted(pairs, key=lambda name: name != "keras")
    return {n: pairs[n] for n in names if n != "tensorflow" and pairs[n][0] != pairs[n][1]}


def arm_pairs(record: Record, old: str, new: str) -> Iterator[tuple[Arm, Arm]]:
    for arm in record.arms:
        if arm.install == old and (other := record.arm(new, arm.form, arm.mode)):
            yield arm, other


def metrics_of(mode: str) -> tuple[str, ...]:
    return METRICS[:2] if mode == "eager" else METRICS


def cells(record: Record) -> Iterator[tuple[Arm, Arm, str, Cell]]:
    """Each metric of each mode that works under both installs."""
    gate = record.gate
    assert gate
    fresh_from = record.rounds if gate.confirm_from_round is None else gate.confirm_from_round
    for old, new in arm_pairs(record, *(install.label for install in record.installs)):
        for metric in metrics_of(old.mode) if old.status == new.status == "ok" else ():
            if logs := log_ratios(new, old, metric):
                cell = Cell(
                    gate.steady_threshold if metric == "steady_s" else gate.cold_threshold,
                    [log for number, log in logs.items() if number < fresh_from],
                    [log for number, log in logs.items() if number >= fresh_from],
                )
                yield old, new, metric, cell


def compare_records(records: Sequence[Record]) -> Comparison:
    changes = [
        Change(record, old, new, metric, ratio, cell.verdict(record.gate.alpha), len(cell.pooled))
        for record in records
        for old, new, metric, cell in cells(record)
        if record.gate and (ratio := cell.ratio())
    ]
    changes.sort(key=lambda change: (WORST_FIRST.index(change.verdict), -change.ratio.value))
    status_changes = [
        StatusChange(record, old, new)
        for record in records
        for old, new in arm_pairs(record, *(install.label for install in record.installs))
        if old.status != new.status or new.status == "failed"
    ]
    old_install, new_install = records[0].installs
    return Comparison(old_install, new_install, changes, status_changes)
