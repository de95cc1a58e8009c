"""Turns the timing of a replay into the range of gains that a fixed function can expect."""

import math

from tfspeedup.stats.estimates import Estimate

# Nine replays in ten were this near to the real graph. See docs/validation.md.
REPLAY_ERROR = 1.3


def forecast_range(replay_gain: Estimate, outside_share: float) -> Estimate:
    """At the high end all Python goes. At the low end, this share of the eager time stays."""
    staying = min(outside_share, 1)
    low = 1 / (1 / replay_gain.low + staying)
    midway = replay_gain.value / math.sqrt(1 + staying * replay_gain.value)
    return Estimate(midway, low / REPLAY_ERROR, replay_gain.high * REPLAY_ERROR)
