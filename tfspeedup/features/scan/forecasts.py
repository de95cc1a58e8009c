"""Forecasts what a graph would gain for each hot function, whether or not it can be traced."""

from dataclasses import replace

from tfspeedup.features.scan.function_calls import FunctionCalls
from tfspeedup.features.scan.reading.program import Scope, spans
from tfspeedup.features.scan.runs import Runs
from tfspeedup.features.scan.script_runs import FEWEST_OPS, ScriptRun
from tfspeedup.features.scan.version import Version
from tfspeedup.features.scan.worker import outline
from tfspeedup.stats.estimates import Estimate
from tfspeedup.stats.forecasts import forecast_range

# A function is hot if its eager work takes this share of the script's time.
HOT_SHARE = 0.1
MOST_REPLAYS = 6
# The run also builds and times each replay.
EXTRA_S = 30


def is_hot(calls: FunctionCalls, run: ScriptRun) -> bool:
    return not calls.wrappers and run.share(run.eager_seconds(calls)) >= HOT_SHARE


def forecast_hot_functions(original: Version, runs: Runs) -> dict[str, Estimate | str]:
    """Give each hot function its forecast, or the reason for having none."""
    run, scopes = original.run, original.program.scopes
    hot = sorted((c for c in run.functions.values() if is_hot(c, run)), key=lambda c: -c.seconds)
    found: dict[str, Estimate | str] = {}
    subjects: dict[str, str] = {}
    for calls in hot:
        if calls.taped:
            found[calls.key] = "it runs under a gradient tape, whose owner has the rest of its cost"
        elif len(subjects) == MOST_REPLAYS:
            found[calls.key] = f"only the {MOST_REPLAYS} costliest functions are replayed"
        elif subject := _repeated_part(scopes[calls.key], calls, run):
            subjects[calls.key] = subject
        else:
            found[calls.key] = "neither it nor a loop with most of its ops is repeated enough"
    if not subjects:
        return found
    runs.announce("Replaying its eager work as graphs")
    plan = replace(runs.plan, stop_at=None, replayed=list(subjects.values()))
    replays = runs.run(replace(plan, cost_limit_s=run.cost + EXTRA_S)).replays
    for key, subject in subjects.items():
        if (replay := replays.get(subject)) and replay.replay_s:
            gain = replay.eager_s / replay.replay_s
            found[key] = forecast_range(Estimate(*[gain] * 3), replay.outside_s / replay.eager_s)
        else:
            found[key] = (replay and replay.obstacle) or "its ops could not be replayed"
    return found


def _repeated_part(function: Scope, calls: FunctionCalls, run: ScriptRun) -> str | None:
    """Name the function itself, or else the innermost of its loops that runs most of its ops."""
    if calls.calls >= outline.REPLAYED_LAPS:
        return function.key if calls.ops >= FEWEST_OPS * calls.calls else None
    busy = [
        name
        for name, loop in outline.loops(function.key, function.node).items()
        if run.laps.get(name, 0) > outline.REPLAYED_LAPS
        if 2 * sum(n for line, n in calls.line_ops.items() if spans(loop, line)) > calls.ops
    ]
    return max(busy, key=run.laps.__getitem__, default=None)
