"""Decides whether an edit pays, from runs on a machine whose speed may swing."""

import math
from collections.abc import Sequence

from tfspeedup.stats.estimates import Estimate, from_logs
from tfspeedup.subjects.script_runs import ScriptRun

Pair = tuple[ScriptRun, ScriptRun]
"""Without an edit and with it, run one after the other."""

SMALLEST_GAIN = 1.04
# Two runs of one script rarely differ by this factor, even on a busy machine.
BEYOND_NOISE = 1.45
# XLA rounds in its own way, so it must be worth more.
SMALLEST_XLA_GAIN = 1.12


def pays_at_sight(before: ScriptRun, after: ScriptRun, key: str, least: float) -> bool | None:
    """From one watched run of each. None if that is too close to call.

    The function's own time shows a gain that is small beside the noise in the whole script's.
    """
    whole = before.cost / after.cost
    if not 1 / BEYOND_NOISE < whole < BEYOND_NOISE:
        return whole > 1
    old, new = before.calls_of(key), after.calls_of(key)
    if old.taped:
        return None
    gain = before.cost / max(before.cost - old.cost + new.cost, 1e-9)
    if old.cost > BEYOND_NOISE * new.cost:
        return gain >= least
    return False if gain < 1 else None


def gain_in_cost(pairs: Sequence[Pair], confidence: float) -> Estimate | None:
    return from_logs([math.log(old.cost / new.cost) for old, new in pairs], confidence)


def pays_in_pairs(pairs: Sequence[Pair], least: float) -> bool | None:
    """None while more pairs could change the answer."""
    gain = gain_in_cost(pairs, 0.8)
    if gain and gain.value < (1 + least) / 2:
        return False
    return True if gain and gain.value >= least and gain.low > 1 and len(pairs) > 2 else None


def speedup(pairs: Sequence[Pair], start_up_s: float = 0) -> Estimate | None:
    """By the clock, which is what the user waits for."""
    return from_logs(
        [math.log((old.seconds + start_up_s) / (new.seconds + start_up_s)) for old, new in pairs]
    )
