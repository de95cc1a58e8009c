"""Lays out the front page's chart of speedup against time per op, whose points are links."""

import math
from dataclasses import dataclass

import numpy as np

from tfspeedup import units
from tfspeedup.stats.law_fit import Fit, Point

# The plot's area, in a picture of 400 by 300.
LEFT, RIGHT, TOP, BOTTOM = 48, 390, 10, 258
MARGIN = 1.3


@dataclass(frozen=True)
class LawChart:
    found: Fit

    @property
    def points(self) -> list[Point]:
        return [point for point, _ in self.found.forecasts]

    @property
    def _op_range(self) -> tuple[float, float]:
        times = [point.op_s for point in self.points]
        return min(times) / MARGIN, max(times) * MARGIN

    @property
    def _gain_range(self) -> tuple[float, float]:
        gains = [1, *(point.speedup.value for point in self.points)]
        return min(gains) / MARGIN, max(gains) * MARGIN

    def x(self, op_s: float) -> float:
        return _scaled(op_s, *self._op_range, LEFT, RIGHT)

    def y(self, gain: float) -> float:
        return _scaled(gain, *self._gain_range, BOTTOM, TOP)

    @property
    def x_ticks(self) -> list[tuple[float, str]]:
        return [(self.x(time), units.seconds(time, 1)) for time in _powers(*self._op_range)]

    @property
    def y_ticks(self) -> list[tuple[float, str]]:
        return [(self.y(gain), f"{gain:g}x") for gain in _powers(*self._gain_range)]

    def line(self, factor: float = 1) -> list[str]:
        """Give the rule's points, times a factor, over the times per op that long calls cover."""
        long = [point.op_s for point in self.points if self.found.is_long(point)]
        times = filter(self.found.law.covers, np.geomspace(min(long), max(long)))
        return [f"{self.x(t)},{self.y(factor * self.found.law.speedup(t))}" for t in times]

    @property
    def band(self) -> list[str]:
        """Outline the rule's error, within which nine cases in ten lie."""
        error = self.found.error(0.9)
        return [*self.line(error), *reversed(self.line(1 / error))]


def _scaled(value: float, low: float, high: float, start: float, end: float) -> float:
    share = math.log(value / low) / math.log(high / low)
    return round(start + (end - start) * min(max(share, 0), 1), 1)


def _powers(low: float, high: float) -> list[float]:
    return [10.0**n for n in range(math.ceil(math.log10(low)), math.floor(math.log10(high)) + 1)]
