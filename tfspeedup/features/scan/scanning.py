"""From a script to a verified patch: observe it, search for edits, and time the result."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from tfspeedup.engine.progress import Progress
from tfspeedup.engine.session import Settings, open_session
from tfspeedup.environments.environment import Environment
from tfspeedup.errors import MeasurementError, named
from tfspeedup.features.scan import payoff
from tfspeedup.features.scan.amplification import Judge
from tfspeedup.features.scan.editing.diffs import unified_diff
from tfspeedup.features.scan.forecasts import forecast_hot_functions
from tfspeedup.features.scan.outcome import (
    FunctionAdvice,
    ScanResult,
    advise,
    measured_rows,
    unreached_calls,
)
from tfspeedup.features.scan.reading.conditions import sets_seed, sets_seed_once
from tfspeedup.features.scan.runner import ScriptRunner
from tfspeedup.features.scan.runs import Runs
from tfspeedup.features.scan.script import Script
from tfspeedup.features.scan.script_runs import ScriptRun
from tfspeedup.features.scan.search import Search, steps_for
from tfspeedup.features.scan.trials import Evidence
from tfspeedup.features.scan.verification import Reference
from tfspeedup.features.scan.version import Version
from tfspeedup.features.scan.worker import ops
from tfspeedup.stats.estimates import Estimate


class NoPatch(Exception):
    """Ends a scan with an empty patch. The message says why."""


@dataclass(frozen=True)
class ScanOptions:
    budget_s: float
    allow_other_draws: bool = False
    on_observed: Callable[[list[FunctionAdvice]], None] = lambda rows: None
    """Shows where the time goes, before the search begins."""
    assume: bool = False
    """Put edits with conditions into the patch too."""


def scan_script(
    script: Script,
    environment: Environment,
    settings: Settings,
    options: ScanOptions,
    progress: Progress,
) -> ScanResult:
    with open_session(settings, progress.notify) as session:
        return Scan(ScriptRunner(session, environment), script, options, progress).result()


class Scan:
    def __init__(
        self, runner: ScriptRunner, script: Script, options: ScanOptions, progress: Progress
    ) -> None:
        self._runner, self._script, self._options = runner, script, options
        self._runs = Runs(runner, script, progress)
        self._unverified: list[str] = []
        self._forecasts: dict[str, Estimate | str] = {}

    def _start_from(self, run: ScriptRun) -> None:
        original = Version(run)
        self._evidence = Evidence(original, original, forecasts=self._forecasts)

    def result(self) -> ScanResult:
        self._start_from(self._runs.observe(self._options.budget_s))
        self._options.on_observed(measured_rows(self._evidence))
        try:
            pairs, why_empty = self._find_patch(), None
        except NoPatch as reason:
            pairs, why_empty = [], str(reason)
            self._evidence.drop_the_patch()
        original, sources = self._evidence.original, self._evidence.best.sources
        in_place = self._runner.session.settings.in_place
        # An edit that was dropped may have saved a wrong model.
        if in_place and self._runs.last_sources not in ({}, sources):
            self._runs.announce("Running the original last")
            self._runs.run(self._runs.plan)
        launcher = self._runner.launcher(self._script)
        for file, source in original.program.sources.items():
            if file in sources and Path(file).read_bytes() != source:
                raise MeasurementError(f"{file} changed during the scan. Scan it again.")
        return ScanResult(
            folder=self._script.cwd,
            original=original.run,
            functions=advise(self._evidence),
            patch=unified_diff(original.program.sources, sources, self._script.cwd),
            pairs=pairs,
            import_s=launcher.import_s,
            versions=launcher.info.versions,
            why_empty=why_empty,
            unverified=[*_unseen(original.run, in_place), *self._unverified],
            in_place=in_place,
        )

    def _find_patch(self) -> list[payoff.Pair]:
        original = self._evidence.original.run
        if original.ending == "stopped":
            raise NoPatch(
                "the budget ran out outside `fit` and the script's own loops, where no second run "
                "can stop too. Raise --budget, or give it arguments that make it shorter"
            )
        if original.forced_eager:
            raise NoPatch("it calls run_functions_eagerly(True), which turns every graph off")
        if not any(calls.ops for calls in original.functions.values()):
            raise NoPatch("it ran no TensorFlow op in its own process")
        self._forecasts.update(forecast_hot_functions(self._evidence.original, self._runs))
        needs_same_draws = self._needs_same_draws()
        if not (needs_same_draws or any(steps_for(self._evidence))):
            hint = ". A larger --budget may show more" if original.cut_at else ""
            raise NoPatch(f"no work that an edit fits is repeated often enough to gain{hint}")
        reference = self._reference_with_same_draws() if needs_same_draws else None
        judge = Judge(reference or self._reference(), self._runs)
        evidence = self._evidence
        Search(evidence, self._runs, judge, self._options.assume).run()
        trials = [*evidence.functions.values(), *evidence.rewrites.values()]
        if not evidence.best.sources:
            if any(trial.is_withheld for trial in trials):
                raise NoPatch("each edit that pays has a condition. --assume accepts them")
            raise NoPatch("no edit was both safe and faster")
        pairs = self._confirm(evidence.best.sources, judge.reference)
        self._unverified = list(judge.reference.unverified(pairs[-1][1]))
        if places := unreached_calls(evidence):
            self._unverified.append(f"Calls that the run did not reach, at {named(places)}.")
        return pairs

    def _needs_same_draws(self) -> bool:
        """Whether the script keeps drawing numbers. A layer's first weights do not count."""
        original = self._evidence.original
        functions = original.run.functions.values()
        ran = [op for calls in functions for op in (*calls.eager_ops, *calls.mode_ops.values())]
        is_allowed = self._options.allow_other_draws and sets_seed_once(original.program)
        return any(map(ops.SEEDED.match, ran)) and (is_allowed or not sets_seed(original.program))

    def _reference_with_same_draws(self) -> Reference | None:
        """Run it with matched draws. Without a seed, a graph's other numbers change no result."""
        self._runs.announce("Running it again, with draws that a graph can repeat")
        plan, is_seeded = self._runs.plan, sets_seed(self._evidence.original.program)
        self._runs.plan = replace(plan, same_draws=True, other_draws=is_seeded)
        first = self._runs.observe_again()
        if not first.failure and first.ending == self._evidence.original.run.ending:
            reference = Reference(first, *self._baselines(first))
            if not reference.why_unrepeatable():
                self._start_from(first)
                return reference
        self._runs.plan = plan
        return None

    def _baselines(self, first: ScriptRun) -> list[ScriptRun]:
        """Run it under a skewed clock, and if that changes its course, under the true one too."""
        runs = self._runs
        skewed = runs.keep(runs.run(replace(runs.plan, skewed_clock=True)))
        if not Reference(first, skewed).why_unrepeatable() and _same_files(first, skewed):
            return [skewed]
        return [skewed, runs.keep(runs.run(runs.plan))]

    def _reference(self) -> Reference:
        self._runs.announce("Running it again")
        baselines = self._baselines(self._evidence.original.run)
        reference = Reference(self._evidence.original.run, *baselines)
        if reference.why_unrepeatable() and not baselines[-1].failure:
            third = self._runs.observe_again()  # the first may have filled a cache
            if not third.failure and not Reference(third, *baselines).why_unrepeatable():
                self._start_from(third)
                reference = Reference(third, *baselines)
        if why := reference.why_unrepeatable():
            raise NoPatch(
                f"two runs of the original differ, so no patch can be verified ({why}). Seed "
                "every random generator"
            )
        return reference

    def _confirm(self, sources: Mapping[str, bytes], reference: Reference) -> list[payoff.Pair]:
        """Time the patch in fresh runs, since those that chose the edits flatter them."""
        self._runs.announce("Timing the patch")
        pairs: list[payoff.Pair] = []
        began = time.monotonic()
        while not (pairs and payoff.is_settled(pairs, time.monotonic() - began)):
            pairs.append(self._runs.pair({}, sources, len(pairs)))
            for run, which in zip(pairs[-1], ("original", "patched script"), strict=True):
                if difference := reference.difference(run):
                    raise NoPatch(f"in a later run of the {which}, {difference}")
        if not payoff.is_confirmed(pairs):
            raise NoPatch("the edits that seemed to pay gave no clear gain of 10% when timed again")
        return pairs


def _same_files(first: ScriptRun, second: ScriptRun) -> bool:
    return len(first.written or {}) == len(second.written or {})


def _unseen(run: ScriptRun, in_place: bool) -> Iterator[str]:
    if run.ending != "finished":
        yield (
            f"All that follows the first {run.seconds:.0f} s, where the budget ended the run. "
            "Shares, calls and any speedup are for that part."
        )
    if run.status:
        yield f"Whether it ran as you meant: it exits with status {run.status}."
    if run.starts_processes:
        yield "What happens in the processes that it starts, apart from their output."
    if run.missed_network:
        yield "What it does with the network, which it tried to use. --network allows that."
    if in_place:
        yield "Files that Python itself did not write, such as checkpoints. That needs the sandbox."
