"""The runs of one script that a scan makes."""

import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from tfspeedup.engine.processes.worker_process import last_lines
from tfspeedup.engine.progress import Progress
from tfspeedup.errors import MeasurementError
from tfspeedup.features.scan import outputs
from tfspeedup.features.scan.payoff import Pair
from tfspeedup.features.scan.runner import Plan, ScriptRunner
from tfspeedup.features.scan.script import Script
from tfspeedup.features.scan.script_runs import ScriptRun
from tfspeedup.sandbox import network

# Past its budget, a run has this long to reach a lap at which it can be cut.
GRACE, GRACE_S = 1.25, 5
# A later run may meet a busier machine.
PATIENCE, PATIENCE_S = 4, 30
LAST_LINES = 6


class Runs:
    def __init__(self, runner: ScriptRunner, script: Script, progress: Progress) -> None:
        self._runner, self._script, self._progress = runner, script, progress
        self.plan = Plan(limit_s=PATIENCE_S)
        """Ends a run where the observed one ended."""
        self.last_sources: Mapping[str, bytes] | None = {}
        """None after a run with replays, which do what no version of the script does."""
        self._arrays: list[Path] = []

    def announce(self, activity: str) -> None:
        self._progress.notify(f"{activity}.")
        self._progress.begin(activity)

    def run(self, plan: Plan, sources: Mapping[str, bytes] = {}) -> ScriptRun:
        self.last_sources = None if plan.replayed else sources
        while len(self._arrays) > 1:  # a large model's variables would fill the disk
            shutil.rmtree(self._arrays.pop(0))
        run = self._runner.run(self._script, plan, sources)
        self._arrays += filter(None, [run.arrays])
        return run

    def keep(self, run: ScriptRun) -> ScriptRun:
        """Keep this run's values readable. Otherwise only those of the last two runs are."""
        self._arrays = [folder for folder in self._arrays if folder != run.arrays]
        return run

    def observe(self, budget_s: float) -> ScriptRun:
        """Run the script as it is, and raise MeasurementError if it fails."""
        self._progress.notify(self._runner.session.sandbox_promise())
        self.announce("Observing")
        run = self.run(
            Plan(GRACE * budget_s + GRACE_S, budget_s=budget_s, watch=True, diagnose=True)
        )
        if problem := _problem(run):
            raise MeasurementError(f"{self._script.argv[0]} {problem}{self._sandbox_hint(run)}")
        self.plan = Plan(PATIENCE * run.seconds + PATIENCE_S, stop_at=run.cut_at)
        return self.keep(run)

    def _sandbox_hint(self, run: ScriptRun) -> str:
        if run.missed_network:
            return f"\n{network.MISSED}"
        said = f"{run.failure.reason if run.failure else ''}\n{run.stderr}"
        return self._runner.session.sandbox_hint(said)

    def observe_again(self) -> ScriptRun:
        return self.keep(self.run(replace(self.plan, watch=True, diagnose=True)))

    def pair(self, old: Mapping[str, bytes], new: Mapping[str, bytes], number: int) -> Pair:
        """Time both versions. They take turns at going first, so that a drift in speed cancels."""
        plan = replace(self.plan, timed=True)
        if number % 2:
            return self.run(plan, old), self.run(plan, new)
        second = self.run(plan, new)
        return self.run(plan, old), second


def _problem(run: ScriptRun) -> str | None:
    if failure := run.failure:
        at = f"\nAt {failure.line}" if failure.line else ""
        if failure.reason.startswith("EOFError") and "input" in failure.reason + at:
            return (
                f"waits for input.{at}\nPut the answers in a file, and add `< FILE` to the command."
            )
        if failure.kind == "crashes":
            return f"fails before any patch: {failure.reason}{last_lines(run.stderr)}"
        missing = failure.reason.startswith(("ModuleNotFoundError", "ImportError: No module"))
        hint = "\nAdd the package with --with, or name your own Python with --tf."
        return f"fails before any patch: {failure.reason}{at}{hint if missing else ''}"
    has_ops = any(calls.ops for calls in run.functions.values())
    if has_ops and run.used_gpu is False:
        return "ran nothing on the GPU. It may hide the GPU, or place its work on the CPU."
    if run.status and (run.missed_network or not has_ops):
        said = outputs.lines(outputs.without_noise(run.stderr)) or outputs.lines(run.stdout)
        hint = "Its own arguments go after `--`."
        return "\n".join([f"exits with status {run.status}.", *said[-LAST_LINES:], hint])
    return None
