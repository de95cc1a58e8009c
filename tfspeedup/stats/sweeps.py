"""What a workload's sizes say together: the cost of one more unit, and where a graph overtakes."""

import itertools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from tfspeedup.stats.estimates import Estimate, from_values, sample_value
from tfspeedup.stats.selection import Result
from tfspeedup.stats.summary import Summary, summarise


@dataclass(frozen=True)
class Crossover:
    size: float
    """Interpolated on log axes."""
    between: tuple[int, int]
    overtakes: bool
    """False if it is eager that wins above this size."""


@dataclass(frozen=True)
class Curve:
    """One form in one mode, at each measured size."""

    form: str | None
    mode: str
    points: dict[int, Summary]

    def slope(self, metric: str) -> Estimate | None:
        """Per unit of size. A line is fitted to each round, and the rounds give the interval."""
        slopes = []
        for samples in zip(*(point.arm.samples for point in self.points.values()), strict=False):
            values = [value for s in samples if (value := sample_value(s, metric)) is not None]
            if len(values) == len(self.points):
                slopes.append(statistics.linear_regression(list(self.points), values).slope)
        return from_values(slopes)

    @property
    def speedups(self) -> dict[int, Estimate]:
        return {size: point.speedup for size, point in self.points.items() if point.speedup}

    @property
    def crossover(self) -> Crossover | None:
        """Between the first two sizes that are clearly on opposite sides of 1x."""
        clear = [(size, math.log(s.value)) for size, s in self.speedups.items() if s.excludes(1)]
        for (small, before), (large, after) in itertools.pairwise(clear):
            if before * after < 0:
                size = small * (large / small) ** (before / (before - after))
                return Crossover(size, (small, large), overtakes=after > 0)
        return None


def curves(results: Sequence[Result]) -> list[Curve]:
    """`results` are those of one workload under one release."""
    found: dict[tuple[str | None, str], dict[int, Summary]] = {}
    for result in sorted(results, key=lambda result: list(result.record.params.values())):
        for size, arm in itertools.product(result.record.params.values(), result.arms):
            if arm.status == "ok":
                found.setdefault((arm.form, arm.mode), {})[size] = summarise(result.record, arm)
    return [Curve(*key, points) for key, points in found.items() if len(points) > 1]
