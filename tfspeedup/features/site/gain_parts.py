"""Splits a graph's gain into its sources, by what two configurations take away."""

from collections.abc import Sequence
from typing import NamedTuple

from tfspeedup.stats.answers import answer_for
from tfspeedup.stats.configs import Variant
from tfspeedup.stats.estimates import Estimate

WITHOUT_GRAPPLER, ON_ONE_THREAD = "grappler=off", "threads=1"


class GainParts(NamedTuple):
    """The three factors multiply to the speedup."""

    speedup: Estimate
    outside_ops_share: float | None
    python: float
    grappler: float
    threads: float


def gain_parts(rivals: Sequence[Variant]) -> GainParts | None:
    by_config = {variant.install.config: variant for variant in rivals}
    answer = answer_for(rivals[0].record, rivals[0].baseline.label)
    eager, graph = answer.baseline, answer.best
    if not (eager and graph and graph.fair_speedup and eager.arm.mode == "eager"):
        return None

    def lost_under(config: str) -> float | None:
        """By what factor the graph's speedup over eager falls."""
        variant = by_config.get(config)
        ours, theirs = (variant and variant.speed(r.arm.form, r.arm.mode) for r in (eager, graph))
        return ours.value / theirs.value if ours and theirs else None

    grappler, threads = lost_under(WITHOUT_GRAPPLER), lost_under(ON_ONE_THREAD)
    if not (grappler and threads):
        return None
    rest = graph.fair_speedup.value / grappler / threads
    return GainParts(graph.fair_speedup, eager.arm.outside_ops_share, rest, grappler, threads)
