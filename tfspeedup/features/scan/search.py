"""Tries edits on a script, the largest gain first, and keeps those that change nothing and pay."""

import functools
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from tfspeedup.diagnose.findings import Diagnosis
from tfspeedup.diagnose.retracing import MANY_BUILDS
from tfspeedup.diagnose.rules.other_result import DroppedWrite
from tfspeedup.diagnose.rules.script_change import RewriteChanges
from tfspeedup.features.scan import payoff
from tfspeedup.features.scan.amplification import Judge
from tfspeedup.features.scan.attempts import Attempt, cannot_patch, faults_of
from tfspeedup.features.scan.editing.candidates import Candidates
from tfspeedup.features.scan.editing.edits import Edit
from tfspeedup.features.scan.editing.patching import CannotPatch, patched_sources
from tfspeedup.features.scan.function_calls import FunctionCalls
from tfspeedup.features.scan.reading.conditions import Reading, export_conditions
from tfspeedup.features.scan.reading.program import Scope
from tfspeedup.features.scan.reading.python_needs import sure_need_of_a_value
from tfspeedup.features.scan.rewrites import RULES, extraction
from tfspeedup.features.scan.rewrites.rewrite import Rewrite, rewritten_sources
from tfspeedup.features.scan.runner import Plan
from tfspeedup.features.scan.runs import Runs
from tfspeedup.features.scan.seen_faults import frozen_values, seen_faults
from tfspeedup.features.scan.trials import WORTH_A_PERSON, Evidence, Trial
from tfspeedup.features.scan.version import Version
from tfspeedup.stats.estimates import Estimate
from tfspeedup.stats.law import PUBLISHED

MOST_BUILDS = MANY_BUILDS + 3
MOST_ATTEMPTS = 6
MOST_PAIRS = 4
# An attempt that takes this much longer than the best so far is stopped.
SLOWER, SLOWER_S = 1.5, 1.0
# The search may take so many times as long as the script, and at least so long. A step that may
# save LARGE_SHARE of the original's time gets twice that.
ALLOWANCE, ALLOWANCE_S, LARGE_SHARE = 3, 60, 0.15
# The share of its time that each kind of step is expected to save. A decorator is the smaller
# patch, so it goes before a rewrite of the same work.
REWRITE_SAVES, XLA_SAVES, LEAST_SAVES = 0.8, 0.3, 0.05
# An edit may not raise the peak memory by more than this, as a cache of large data would.
MOST_EXTRA_BYTES = 1_000_000_000


class Step(NamedTuple):
    saving_s: float
    take: Callable[["Search"], None]


def _saving(work: FunctionCalls | Rewrite, key: str, evidence: Evidence) -> float:
    """Forecast the seconds that a new graph saves of some work of a function, its trace counted."""
    forecast, run = evidence.forecasts.get(key), evidence.best.run
    if isinstance(forecast, Estimate):
        gain = forecast.high  # An attempt settles the matter, so a doubt is in its favour.
    else:
        ops = max(work.ops, 1)
        gain = float(PUBLISHED.speedup(max(work.seconds, 1e-6) / ops, ops / max(work.calls, 1)))
    repaying = work.calls / (work.calls + run.calls_per_trace(work.ops, work.seconds))
    return work.seconds * repaying * max(1 - 1 / gain, LEAST_SAVES)


def steps_for(evidence: Evidence) -> Iterator[Step]:
    """Yield all that has not been tried on the best version so far."""
    best, candidates = evidence.best, Candidates(evidence.best)
    promising = set()
    for function in candidates.functions():
        trial, calls = evidence.functions.get(function.key), best.run.calls_of(function.key)
        if not trial and candidates.first_edits(function):
            saving = calls.seconds if calls.wrappers else _saving(calls, function.key, evidence)
            if not calls.wrappers and sure_need_of_a_value(function, best.run, best.origins):
                # It will fail, which is worth showing only if no part of it has gained.
                is_left = best.run.share(best.run.eager_seconds(calls)) >= WORTH_A_PERSON
                if not is_left or function.key in evidence.withheld:
                    continue
                saving = 0
            elif not calls.wrappers:
                promising.add(function.key)
            yield Step(saving, functools.partial(Search.edit, function=function))
        elif not (trial and trial.has_tried_xla) and (edit := candidates.compiled(function)):
            yield Step(XLA_SAVES * calls.seconds, functools.partial(Search.compile, edit=edit))
    for rewrite in extraction.find(best, evidence.barred):
        trial = evidence.functions.get(rewrite.scope.key)
        is_tried = rewrite.is_whole_function if trial else rewrite.scope.key in evidence.withheld
        is_early = not promising.isdisjoint(rewrite.main_callees)  # A decorator there may do.
        if not (is_tried or is_early) and evidence.key_of(rewrite) not in evidence.rewrites:
            saving = REWRITE_SAVES * _saving(rewrite, rewrite.scope.key, evidence)
            yield Step(saving, functools.partial(Search.extract, rewrite=rewrite))
    for rule in RULES:
        if found := [r for r in rule(best) if evidence.key_of(r) not in evidence.rewrites]:
            found.sort(key=lambda rewrite: -rewrite.seconds)
            share = REWRITE_SAVES if found[0].least_gain < payoff.SMALLEST_XLA_GAIN else XLA_SAVES
            saving = share * sum(rewrite.seconds for rewrite in found)
            yield Step(saving, functools.partial(Search.rewrite, rewrites=found))


class Search:
    def __init__(self, evidence: Evidence, runs: Runs, judge: Judge, assume: bool) -> None:
        """Begin a search. With `assume`, an edit is kept in spite of its conditions."""
        self._evidence, self._runs, self._judge, self._assume = evidence, runs, judge, assume
        self._began = time.monotonic()
        self._allowance_s = max(ALLOWANCE_S, ALLOWANCE * evidence.original.run.seconds)
        self._split_groups: set[tuple[str, int, str]] = set()

    def run(self) -> None:
        while step := max(steps_for(self._evidence), key=lambda s: s.saving_s, default=None):
            is_large = self._evidence.original.run.share(step.saving_s) >= LARGE_SHARE
            if not self._has_time(2 if is_large else 1):
                return
            step.take(self)

    def _has_time(self, allowances: int = 2) -> bool:
        return time.monotonic() < self._began + allowances * self._allowance_s

    def edit(self, function: Scope) -> None:
        trial = self._evidence.functions[function.key] = Trial()
        self._improve(trial, function, self._evidence.best)

    def compile(self, edit: Edit) -> None:
        best = self._evidence.best
        trial = self._evidence.functions.setdefault(edit.function.key, Trial())
        trial.attempts.append(attempt := Attempt(edit))
        if version := self._attempt(attempt, best, best):
            trial.edits.append(edit)
            trial.is_kept, self._evidence.best = True, version

    def extract(self, rewrite: Rewrite) -> None:
        """Try an extraction: watch the new function eagerly, and keep it if it gets a graph."""
        evidence = self._evidence
        trial = evidence.rewrites[evidence.key_of(rewrite)] = Trial(rewrite)
        version, trial.faults = self._rewritten([rewrite], self._watching())
        if version:
            named = version.program.named(rewrite.new_function)
            (function,) = [scope for scope in named if scope.file == rewrite.scope.file]
            self._improve(
                trial, function, version, is_inside=rewrite.scope.key in self._evidence.withheld
            )
            evidence.barred.discard(function.key)  # A later function may get its name.
            if trial.is_kept:
                evidence.functions[function.key] = trial
            elif trial.is_withheld and rewrite.title != extraction.LOOP:
                evidence.withheld.add(rewrite.scope.key)

    def rewrite(self, rewrites: list[Rewrite]) -> None:
        """Try all that a rule found in one run, and if that settles nothing, each by itself."""
        evidence, first = self._evidence, rewrites[0]
        keys = list(map(evidence.key_of, rewrites))
        if self._split_groups & set(keys) or any(r.faults or r.conditions for r in rewrites):
            rewrites = [first]
        trials = [Trial(r, list(r.faults), conditions=list(r.conditions)) for r in rewrites]
        if not first.faults:
            version, trials[0].faults = self._rewritten(rewrites, self._limited(evidence.best))
            if version and self._pays(evidence.best, version, first.least_gain):
                self._settle(trials, version)
        if trials[0].gain or len(trials) == 1:
            evidence.rewrites.update(zip(keys, trials, strict=False))
        else:
            self._split_groups.update(keys)

    def _settle(self, trials: list[Trial], version: Version) -> None:
        """Keep a version that was verified and pays, unless it has conditions."""
        is_kept = self._assume or not trials[0].conditions
        for trial in trials:
            trial.gain, trial.is_kept = self._evidence.best.run.cost / version.run.cost, is_kept
        if is_kept:
            self._evidence.best = version

    def _watching(self) -> Plan:
        return replace(self._runs.plan, watch=True, diagnose=True)

    def _limited(self, best: Version) -> Plan:
        return replace(self._watching(), cost_limit_s=SLOWER * best.run.cost + SLOWER_S)

    def _rewritten(
        self, rewrites: list[Rewrite], plan: Plan
    ) -> tuple[Version | None, list[Diagnosis]]:
        """Return the script with these rewrites if it does the same, or else what is wrong."""
        best, runs = self._evidence.best, self._runs
        try:
            sources = {**best.sources, **rewritten_sources(rewrites, best.program)}
        except CannotPatch as error:
            return None, [cannot_patch(error)]
        runs.announce(f"Trying {'; '.join(f'{r.title}: {r.description}' for r in rewrites)}")
        run = runs.keep(runs.run(plan, sources))
        extra = run.peak_memory_bytes - best.run.peak_memory_bytes
        if run.failure:
            change: str | None = f"it fails with {run.failure.reason}"
        elif run.ending == "stopped":
            return None, []
        elif extra > MOST_EXTRA_BYTES:
            change = f"it takes {extra / 1e9:.1f} GB more memory"
        else:
            change = self._judge.reference.difference(run)
        return (
            (None, [Diagnosis(RewriteChanges(change))]) if change else (Version(run, sources), [])
        )

    def _improve(
        self, trial: Trial, function: Scope, base: Version, is_inside: bool = False
    ) -> None:
        """Try edits on one function of `base`, each of which mends what the last one showed."""
        candidates, best = Candidates(base), base
        waiting, reached = candidates.first_edits(function), {function}
        while waiting and len(trial.attempts) < MOST_ATTEMPTS:
            edit = waiting.pop(0)
            if any(edit == earlier.edit for earlier in trial.attempts):
                continue
            reading = Reading(function, base.run, base.origins, edit.action == "hoist")
            exports = export_conditions(function, edit.action == "decorate", base.run)
            attempt = Attempt(edit, None, seen_faults(reading), [*reading.conditions, *exports])
            attempt.suspects = list(frozen_values(reading)) if edit.action == "decorate" else []
            reached = reading.reached
            is_moot = attempt.conditions and (is_inside or function.key in self._evidence.withheld)
            if (is_moot and not attempt.faults) or (trial.attempts and not self._has_time()):
                break
            trial.attempts.append(attempt)
            if not attempt.faults and (version := self._attempt(attempt, base, best)):
                best, trial.edits, trial.conditions = version, [edit], attempt.conditions
            waiting = candidates.next_edits(edit, attempt.run, attempt.pays, waiting)
        if best is not base:
            self._settle([trial], best)
        if trial.is_withheld:
            self._evidence.withheld |= {scope.key for scope in reached}
        if not trial.is_kept and trial.attempts and trial.attempts[-1].edit.action == "decorate":
            self._bar(trial, reached)

    def _bar(self, trial: Trial, reached: set[Scope]) -> None:
        """Keep what failed out of later extractions. One may still close over an odd argument."""
        last = trial.attempts[-1]
        function, failure = last.edit.function, last.run and last.run.failure
        code = ((failure and failure.line) or "").partition(": ")[2]
        is_inside = any(scope.has_line(code) for scope in reached)
        if failure and is_inside:
            self._evidence.barred.add(code)
        is_about_arguments = trial.is_withheld and all(
            c.is_about_argument for c in trial.conditions
        )
        if is_inside or not (failure or last.has_only_retraced or is_about_arguments):
            self._evidence.barred.add(function.key)

    def _attempt(self, attempt: Attempt, base: Version, best: Version) -> Version | None:
        """Return `base` with the attempt's edit, if that does the same and beats `best`."""
        edit, key = attempt.edit, attempt.edit.function.key
        try:
            premises = (condition.premise for condition in attempt.conditions)
            sources = {**base.sources, **patched_sources(edit, base.run, premises)}
        except CannotPatch as error:
            attempt.faults = [cannot_patch(error)]
            return None
        self._runs.announce(f"Trying {edit.function.title}: {edit.describe()}")
        plan = replace(self._limited(best), most_builds={key: MOST_BUILDS})
        run = attempt.run = self._runs.run(plan, sources)
        attempt.faults = faults_of(edit, run, base.run, self._judge.strict)
        is_graph = attempt.faults and edit.mode != "eager"
        if attempt.suspects and any(fault.cause.kind == "differs" for fault in attempt.faults):
            # A dropped write is wrong in any graph, whatever else is frozen.
            whys = ((fault, getattr(fault.cause, "why", None)) for fault in attempt.faults)
            attempt.faults = [f for f, why in whys if isinstance(why, DroppedWrite)]
            attempt.faults += attempt.suspects
        elif is_graph and self._judge.is_rounding(attempt.faults, run, key, base.sources, sources):
            attempt.faults = []
        if attempt.faults or run.ending != base.run.ending:
            return None
        least = payoff.SMALLEST_XLA_GAIN if edit.sets("jit_compile") else payoff.SMALLEST_GAIN
        version = Version(self._runs.keep(run), sources)
        attempt.pays = self._pays(best, version, least, key)
        return version if attempt.pays else None

    def _pays(self, old: Version, new: Version, least: float, key: str = "") -> bool:
        """Whether the new version pays. The two differ in the function `key`, if there is one."""
        pays = payoff.pays_at_sight(old.run, new.run, key, least)
        pairs = [(old.run, new.run)]
        while pays is None and len(pairs) < MOST_PAIRS and self._has_time():
            pairs.append(self._runs.pair(old.sources, new.sources, len(pairs)))
            if any(map(self._judge.reference.difference, pairs[-1])):
                return False
            pays = payoff.pays_in_pairs(pairs, least)
        return bool(pays)
