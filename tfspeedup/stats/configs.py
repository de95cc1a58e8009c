"""What each configuration of a run does to a case, and which of them is best."""

from dataclasses import dataclass

from tfspeedup.records.record import Arm, InstallInfo, Record
from tfspeedup.stats.answers import answer_for
from tfspeedup.stats.choice import can_be_relied_on, row_to_use
from tfspeedup.stats.estimates import Estimate, from_logs, log_ratios, ratio
from tfspeedup.stats.summary import Summary

# Each configuration has parents of its own, whose luck can be worth a few percent.
CLEAR_GAIN = 1.05


@dataclass(frozen=True)
class Variant:
    """One configuration of a case, beside the one that it is compared with."""

    record: Record
    install: InstallInfo
    baseline: InstallInfo

    @property
    def arms(self) -> list[tuple[Arm, Arm]]:
        """Each of its arms, after the baseline's arm of the same form and mode."""
        return [
            (before, arm)
            for arm in self.record.arms
            if arm.install == self.install.label
            if (before := self.record.arm(self.baseline.label, arm.form, arm.mode))
        ]

    @property
    def changes_nothing(self) -> bool:
        """Whether it only names what the baseline has anyway."""
        ran = [(before, arm) for before, arm in self.arms if before.settings and arm.settings]
        return bool(ran) and all(before.settings == arm.settings for before, arm in ran)

    @property
    def compiles_nothing(self) -> bool:
        """Whether it turns auto_jit on, which found nothing to compile."""
        graphs = [
            arm.counts
            for before, arm in self.arms
            if arm.mode == "graph" and arm.settings.get("auto_jit") == "on"
            if before.settings.get("auto_jit") != "on"
        ]
        return bool(graphs) and not any(counts and counts.xla_compiles for counts in graphs)

    def speed(self, form: str | None, mode: str) -> Estimate | None:
        """Its speed over the baseline's. None unless both work, and it changes something."""
        for before, arm in self.arms:
            if (arm.form, arm.mode, arm.status, before.status) == (form, mode, "ok", "ok"):
                return None if self.changes_nothing else ratio(before, arm)
        return None


@dataclass(frozen=True)
class Choice:
    variant: Variant
    row: Summary
    over: Summary
    """The baseline's fastest row."""
    gain: Estimate


def variants(record: Record) -> list[Variant]:
    firsts: dict[str, InstallInfo] = {}
    for install in record.installs:
        firsts.setdefault(install.unconfigured_label, install)
    found = (Variant(record, each, firsts[each.unconfigured_label]) for each in record.installs)
    return [variant for variant in found if variant.install is not variant.baseline]


def clearly_better(rivals: list[Variant]) -> list[Choice]:
    """List those that beat their common baseline, each side in its best mode, the best first.

    The intervals are widened for the number of rivals, since one of many may win by luck.
    """
    found = []
    for variant in rivals:
        row, over = (_best_row(variant.record, i) for i in (variant.install, variant.baseline))
        if not (row and over) or variant.changes_nothing or row.arm.has_other_results:
            continue
        same_way = variant.speed(row.arm.form, row.arm.mode)
        logs = list(log_ratios(over.arm, row.arm, "steady_s").values())
        gain = from_logs(logs, 1 - 0.05 / len(rivals), drift=row.arm.drift)
        # Otherwise the gain is the mode's, which the baseline can have too.
        if gain and same_way and min(gain.low, same_way.low) > 1 and gain.value > CLEAR_GAIN:
            found.append(Choice(variant, row, over, gain))
    return sorted(found, key=lambda choice: -choice.gain.value)


def _best_row(record: Record, install: InstallInfo) -> Summary | None:
    answer = answer_for(record, install.label)
    sound = [r for r in answer.rows if r.steady and r.arm.status == "ok" and can_be_relied_on(r)]
    quickest = min(sound, key=lambda row: row.steady.value if row.steady else 0, default=None)
    return quickest or row_to_use(answer)
