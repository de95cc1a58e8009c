"""Chooses the row of a case that a reader should use, if the figures show one."""

from tfspeedup.modes import RIVAL_RUNTIMES
from tfspeedup.stats.alternatives import NOTABLE
from tfspeedup.stats.answers import Answer, is_compiled
from tfspeedup.stats.estimates import ratio
from tfspeedup.stats.summary import Summary, hidden_builds

# One later trace is the price of a flag with two values. More may mean one for every new input.
HARMLESS_BUILDS = 1


def row_to_use(answer: Answer) -> Summary | None:
    """Starts from the eager baseline, and moves to a less simple row only if it is clearly faster.

    Once it has left the baseline, a further gain must also be notable. It keeps the baseline only
    if no other row can be notably faster, and so returns None where the intervals are too wide to
    tell, or where the only faster rows cannot be relied on.
    """
    chosen = baseline = answer.baseline
    if not (chosen and baseline):
        return None
    others = [row for row in answer.rows if row.speedup and row.arm.mode != "forced_eager"]
    for row in sorted(filter(can_be_relied_on, others), key=_complexity):
        gain = ratio(chosen.arm, row.arm)
        least = 1 if chosen is baseline else NOTABLE
        if gain and gain.low > 1 and gain.value > least and row.speedup and row.speedup.low > 1:
            chosen = row
    if chosen is not baseline:
        return chosen
    gains = [row.speedup.high for row in others if row.speedup]
    return baseline if gains and max(gains) < NOTABLE else None


def can_be_relied_on(row: Summary) -> bool:
    """Tells whether the row's results were compared in full, and its time would hold in use."""
    arm = row.arm
    if arm.constant or arm.has_unexpected_traces or arm.limits_of_agreement:
        return False
    return hidden_builds(arm) <= HARMLESS_BUILDS


def _complexity(row: Summary) -> tuple[bool, ...]:
    """Rank eager code first, and another runtime last. The advised form is first of equals."""
    return row.arm.mode in RIVAL_RUNTIMES, is_compiled(row.arm), row.arm.mode != "eager"
