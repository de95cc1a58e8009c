"""Forecasts what a graph would gain, by timing a replay of the ops that eager calls run."""

import math
import time
from dataclasses import dataclass

from tfspeedup import units
from tfspeedup.engine.measurement import Measurement
from tfspeedup.engine.progress import Progress
from tfspeedup.engine.timing.scheduler import Cells, time_rounds
from tfspeedup.records.record import Arm
from tfspeedup.stats.estimates import Estimate, log_ratios, ratio, sample_value
from tfspeedup.stats.forecasts import forecast_range

MAX_ROUNDS = 5
# After the first round, another starts only within this time.
BUDGET_S = 12
# XLA takes far longer over more ops than the rest of the forecast does.
MOST_COMPILED_OPS = 1500


@dataclass(frozen=True)
class Forecast:
    graph: Estimate | None = None
    """The speedup over eager. At the high end all Python goes; at the low end the user's stays."""
    xla: Estimate | None = None
    obstacle: str | None = None
    """Why there is no figure: for a graph, or else for XLA."""


def forecast(
    checked: Measurement, eager: Arm, progress: Progress, most_compiled: int = MOST_COMPILED_OPS
) -> Forecast:
    """Time replays of the vetted arm `eager`, in a record of their own that is never stored."""
    if not (eager.is_timed and eager.counts):
        return Forecast(obstacle=f"it does not run eagerly ({eager.reason})")
    record = checked.record.model_copy(update={"arms": [], "rounds": 0})
    timed = Measurement(
        checked.session, checked.subject, checked.environments, record, checked.placement
    )

    def add_arm(mode: str) -> Arm:
        arm = timed.add_arm(timed.environments[0], eager.form, mode)
        arm.left_out, arm.private_bytes = eager.left_out, eager.private_bytes
        arm.outside_ops_share = 0.0  # so that no time goes into measuring it
        return arm

    began, baseline, graph = time.monotonic(), add_arm("eager"), add_arm("replay")
    xla = add_arm("replay+xla") if (eager.counts.eager_ops or 0) <= most_compiled else None

    def wanted(_: object) -> Cells:
        has_time = record.rounds < MAX_ROUNDS and time.monotonic() - began < BUDGET_S
        goes_on = graph.is_timed and (has_time or not record.rounds)
        return [(arm, "steady_s") for arm in record.arms if arm.is_timed and goes_on]

    progress.plan(len(record.arms))
    time_rounds([timed], wanted, progress, "Timing a replay")

    def speedup(arm: Arm | None) -> Estimate | None:
        if not (arm and arm.is_timed and (logs := log_ratios(baseline, arm, "steady_s"))):
            return None
        # Fewer than three rounds give no useful interval. The range allows for more than that.
        mean = math.exp(sum(logs.values()) / len(logs))
        found = (len(logs) > 2 and ratio(baseline, arm)) or Estimate(mean, mean, mean)
        eager_s = min(sample_value(s, "steady_s") or 0 for s in baseline.samples_of("steady_s"))
        return forecast_range(found, (graph.outside_s or 0) / eager_s)

    if not speedup(graph):
        return Forecast(obstacle=graph.reason or baseline.reason)
    no_xla = "its ops do not compile" if xla else f"it has over {most_compiled:,} ops"
    return Forecast(speedup(graph), speedup(xla), None if speedup(xla) else no_xla)


def forecast_text(found: Forecast, when: str) -> str:
    """Word a forecast. `when` completes "expect", as "once fixed" does."""
    if not found.graph:
        return f"There is no forecast of what a graph would gain: {found.obstacle}."
    under_xla = units.about(found.xla) if found.xla else f"no figure, since {found.obstacle}"
    return (
        f"Forecast: {when}, expect {units.about(found.graph)} the speed of eager; under XLA, "
        f"{under_xla}. That is a timed replay of its ops. "
        "At the low end, its Python outside TensorFlow and Keras stays."
    )
