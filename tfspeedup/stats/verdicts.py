"""The rule that decides whether one cell changed, and when to stop measuring it.

Screening may look at its rounds as often as it likes, since it only names suspects. A change is
declared from fresh confirmation rounds alone, at fixed looks, with the chance of a false alarm
divided among the suspects and the looks. So no choice made while screening can raise that chance.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from tfspeedup.stats.estimates import Estimate, from_logs, p_value, trimmed_mean

Verdict = Literal["slower", "faster", "same", "unsure"]

FALSE_ALARM_CHANCE = 0.01
STEADY_THRESHOLD = 0.03
# A change of just the threshold's size is estimated below it in every second run. So unless the
# user sets a threshold, a real change counts from here, if it cannot be shown to lie inside it.
LEAST_STEADY_CHANGE = 0.02
COLD_THRESHOLD = 0.15
# No comparison passes while a call may be this much slower, or slower by the threshold if that
# is more. Such a cell gets further rounds, up to the bound.
SLOWDOWN_TO_RULE_OUT = 0.20
RULING_OUT_ROUNDS = 45
# Stopping as soon as the 95% interval rules it out would favour a pass, so stopping needs more.
RULING_OUT_CONFIDENCE = 0.99
FIRST_LOOK = 5
SCREENING_ROUNDS = 15
# Where the looks fall, between the first and the last.
SCREENING_LOOKS = (0.0, 0.3, 0.6, 1.0)
CONFIRMATION_LOOKS = (4, 6, 9, 12, 18, 27)
SUSPICION_P = 0.10
SAME_CONFIDENCE = 0.90
# Stopping at the first look that says `same` would favour that verdict, so stopping needs more.
SETTLED_CONFIDENCE = 1 - (1 - SAME_CONFIDENCE) / len(SCREENING_LOOKS)
# Now and then one process runs a graph at half speed throughout, which would hide a small change.
ROUNDS_PER_OUTLIER = 9
# Far in its tails, the test of a trimmed mean rejects up to 1.5 times as often as it says.
TRIMMED_P_MARGIN = 2


def screening_looks(most_rounds: int) -> list[int]:
    return [FIRST_LOOK + round(share * (most_rounds - FIRST_LOOK)) for share in SCREENING_LOOKS]


def ratio_to_rule_out(threshold: float) -> float:
    return 1 + max(SLOWDOWN_TO_RULE_OUT, threshold)


def _cut(logs: Sequence[float]) -> int:
    """How many rounds are set aside at each end."""
    return len(logs) // ROUNDS_PER_OUTLIER


def _centre(logs: Sequence[float]) -> float:
    return trimmed_mean(logs, _cut(logs))


def _one_sided_p(logs: Sequence[float]) -> float:
    cut = _cut(logs)
    return p_value(logs, cut) / 2 * (TRIMMED_P_MARGIN if cut else 1)


@dataclass(frozen=True)
class Cell:
    """Log ratios of NEW to OLD, one per round, for one metric of one mode of one case."""

    threshold: float
    screening: Sequence[float]
    confirmation: Sequence[float] = ()
    least_change: float | None = None
    """The smallest estimate that can be a change. None for the threshold itself."""

    @property
    def pooled(self) -> list[float]:
        return [*self.screening, *self.confirmation]

    def ratio(self, confidence: float = 0.95) -> Estimate | None:
        return from_logs(self.pooled, confidence, _cut(self.pooled))

    @property
    def suspicion(self) -> int:
        """1 if screening suggests that NEW is slower, -1 if faster, otherwise 0."""
        is_suggestive = p_value(self.screening, _cut(self.screening)) < SUSPICION_P
        return self._direction(self.screening) if is_suggestive else 0

    def needs_screening(self) -> bool:
        return not self.suspicion and not self._inside_threshold(SETTLED_CONFIDENCE)

    def needs_ruling_out(self, alpha: float) -> bool:
        """Whether it may be much slower, and has not been shown to be slower.

        Its further rounds cannot raise a false alarm: they are screening rounds, or they fall
        under the confirmation looks that `alpha` has already paid for.
        """
        interval = self.ratio(RULING_OUT_CONFIDENCE)
        is_open = not interval or interval.high > ratio_to_rule_out(self.threshold)
        return is_open and self.verdict(alpha) != "slower"

    def needs_confirmation(self, alpha: float) -> bool:
        if not self.suspicion or self._is_confirmed(alpha):
            return False
        if len(self.confirmation) not in CONFIRMATION_LOOKS:
            return len(self.confirmation) < CONFIRMATION_LOOKS[-1]
        # Giving up can only lower the chance of a false alarm.
        fading = self.suspicion * _centre(self.confirmation) < self._limit / 2
        return not fading and len(self.confirmation) < CONFIRMATION_LOOKS[-1]

    def verdict(self, alpha: float) -> Verdict:
        """`alpha` is this cell's share of FALSE_ALARM_CHANCE."""
        if self._inside_threshold(SAME_CONFIDENCE):
            return "same"
        if self._is_confirmed(alpha) and self._direction(self.pooled) == self.suspicion:
            return "slower" if self.suspicion > 0 else "faster"
        return "unsure"

    @property
    def _limit(self) -> float:
        return math.log1p(self.least_change or self.threshold)

    def _direction(self, logs: Sequence[float]) -> int:
        mean = _centre(logs)
        return (mean > self._limit) - (mean < -self._limit)

    def _is_confirmed(self, alpha: float) -> bool:
        looks = [self.confirmation[:n] for n in CONFIRMATION_LOOKS if n <= len(self.confirmation)]
        # The test is one-sided, since screening has fixed the direction.
        return any(
            self.suspicion * _centre(logs) > 0
            and _one_sided_p(logs) < alpha / len(CONFIRMATION_LOOKS)
            for logs in looks
        )

    def _inside_threshold(self, confidence: float) -> bool:
        interval = self.ratio(confidence)
        return bool(interval and interval.is_within(1 + self.threshold))


def threshold_of(metric: str) -> float:
    """The share by which that time must change to count, by default."""
    return STEADY_THRESHOLD if metric == "steady_s" else COLD_THRESHOLD
