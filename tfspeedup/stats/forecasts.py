"""Turns the timing of a replay into the range of gains that a fixed function can expect."""

import math

from tfspeedup.stats.estimates import Estimate

# Replays miss fixed functions by more than their timing's interval. See docs/validation.md.
REPLAY_ERROR = 1.5


def forecast_range(replay_gain: Estimate, outside_share: float) -> Estimate:
    """At the high end all Python goes. At the low end, this share of the eager time stays."""
    staying = min(outside_share, 1)
    low = 1 / (1 / replay_gain.low + staying)
    midway = replay_gain.value / math.sqrt(1 + staying * replay_gain.value)
    return Estimate(midway, low / REPLAY_ERROR, replay_gain.high * REPLAY_ERROR)
