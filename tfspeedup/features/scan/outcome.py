"""Builds what `scan` returns: a verdict on each function, the patch, and what the patch gains."""

import ast
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from tfspeedup.diagnose.findings import Diagnosis, Finding
from tfspeedup.diagnose.retracing import class_name
from tfspeedup.diagnose.rules.hidden_cost import EagerLoop
from tfspeedup.errors import readable
from tfspeedup.features.scan.attempts import Attempt, wasted_builds
from tfspeedup.features.scan.editing import candidates
from tfspeedup.features.scan.forecasts import HOT_SHARE, is_hot
from tfspeedup.features.scan.function_calls import FunctionCalls
from tfspeedup.features.scan.payoff import Pair
from tfspeedup.features.scan.reading.conditions import Condition
from tfspeedup.features.scan.reading.program import Program, Scope, last_name, spans
from tfspeedup.features.scan.reading.python_needs import sure_need_of_a_value
from tfspeedup.features.scan.rewrites import extraction
from tfspeedup.features.scan.rewrites.rewrite import call_at
from tfspeedup.features.scan.scan_findings import (
    attempt_findings,
    patched_finding,
    unpatched_finding,
)
from tfspeedup.features.scan.script_runs import ScriptRun
from tfspeedup.features.scan.trials import WORTH_A_PERSON, Evidence, Trial
from tfspeedup.records.events import Arguments
from tfspeedup.stats.estimates import Estimate

ScanVerdict = Literal[
    "decorate",
    "compile",
    "keep-eager",
    "fix-first",
    "unsure",
    "keep",
    "covered",
    "rewrite",
    "conditional",
]
SMALLEST_WAIT = 0.05
FAULTS = {"raises": "fails in a graph", "crashes": "fails in a graph", "retrace": "would retrace"}


@dataclass(frozen=True)
class FunctionAdvice:
    name: str
    file: Path
    line: int
    calls: FunctionCalls
    share: float
    verdict: ScanVerdict
    reason: str
    findings: list[Finding] = field(default_factory=list)
    is_patched: bool = False
    conditions: list[Condition] = field(default_factory=list)
    """What its edit assumes."""
    gain: float | None = None
    """For an edit with conditions, the script's speedup by it in one run."""
    forecast: Estimate | str | None = None
    """For hot work that stays eager, its speedup as a graph, or why that is not known."""

    @property
    def argument_kinds(self) -> dict[str, str]:
        return _kinds([outcome.arguments for outcome in self.calls.arguments])


@dataclass(frozen=True)
class ScanResult:
    folder: Path
    """The folder that the patch's paths start from."""
    original: ScriptRun
    functions: list[FunctionAdvice]
    patch: bytes
    pairs: list[Pair]
    """Timed runs of the original and the patched script."""
    import_s: float
    versions: Mapping[str, str]
    why_empty: str | None
    unverified: list[str]
    in_place: bool


def measured_rows(evidence: Evidence) -> list[FunctionAdvice]:
    """Give a row to each function that runs ops, to Keras's loops and to the wait for input."""
    program, run = evidence.original.program, evidence.original.run
    rows = []
    for key, calls in run.functions.items():
        function = program.scopes[key]
        if calls.own_ops or (calls.ops and function.parent):
            share = run.share(calls.seconds if function.parent else calls.own_seconds)
            place = function.title, Path(function.file), function.line
            rows.append(FunctionAdvice(*place, calls, share, "unsure", "not tried"))
    for site in run.keras_calls:
        call = (call_at(site, program) or (None, None))[1]
        name, line = (ast.unparse(call.func), call.lineno) if call else (site.method, site.line)
        blank = _row(name, site.file, line, site.calls, site.seconds, run)
        rows.append(replace(blank, reason="a loop of Keras's own"))
    if run.input_s and run.share(run.input_s) >= SMALLEST_WAIT:
        blank = _row("<wait for input>", next(iter(program.sources)), 1, 0, run.input_s, run)
        rows.append(replace(blank, reason="the part of the other rows that waits for tf.data"))
    return sorted(rows, key=lambda row: -row.share)


def _row(
    name: str, file: str, line: int, calls: int, seconds: float, run: ScriptRun
) -> FunctionAdvice:
    counted = FunctionCalls(key=name, calls=calls, seconds=seconds)
    return FunctionAdvice(name, Path(file), line, counted, run.share(seconds), "keep", "")


def advise(evidence: Evidence) -> list[FunctionAdvice]:
    """Give each row a verdict, and add one for each rewrite. The most time comes first."""
    program, run = evidence.original.program, evidence.original.run
    rewrites = []
    for (file, line, _), trial in evidence.rewrites.items():
        if rewrite := trial.rewrite:
            blank = _row(rewrite.title, file, line, rewrite.calls, rewrite.seconds, run)
            rewrites.append(_judged_rewrite(blank, trial))
    taken = {(row.name, row.file, row.line) for row in rewrites}
    rows = [
        _judged(row, program.scopes[row.calls.key], evidence) if row.verdict == "unsure" else row
        for row in measured_rows(evidence)
        if (row.name, row.file, row.line) not in taken
    ]
    rows = [_with_forecast(row, evidence) for row in rows]
    rows = [_in_users_lines(row, program) for row in [*rows, *rewrites]]
    return sorted(rows, key=lambda row: -row.share)


def _with_forecast(row: FunctionAdvice, evidence: Evidence) -> FunctionAdvice:
    is_left = row.verdict in ("keep-eager", "fix-first", "unsure") and not row.is_patched
    run = evidence.best.run
    if is_left and row.share >= HOT_SHARE and is_hot(run.calls_of(row.calls.key), run):
        return replace(row, forecast=evidence.forecasts.get(row.calls.key))
    return row


def _in_users_lines(row: FunctionAdvice, program: Program) -> FunctionAdvice:
    """Give a row the lines of the user's file, which an earlier edit may have shifted."""
    findings = [
        replace(f, line=line, message=f.message.replace(f.line, line))
        if f.line and (line := program.unpatched(f.line))
        else f
        for f in row.findings
    ]
    conditions = [replace(c, line=c.line and program.unpatched(c.line)) for c in row.conditions]
    return replace(row, findings=findings, conditions=conditions)


def unreached_calls(evidence: Evidence) -> list[str]:
    """Return the places that call a patched function, and that the run did not get to."""
    program, run, places = evidence.original.program, evidence.original.run, []
    kept = (key for key, trial in evidence.functions.items() if trial.is_kept and not trial.rewrite)
    for function in map(program.scopes.__getitem__, kept):
        sites, is_unique = run.calls_of(function.key).sites, len(program.named(function.name)) == 1
        for scope, node in program.nodes() if is_unique else ():
            if not isinstance(node, ast.Call) or last_name(node.func) != function.name:
                continue
            is_traced = function.key in run.calls_of(scope.key).callees and not any(
                program.scope_at(*site) is scope for site in sites
            )
            is_seen = any(file == scope.file and spans(node, line) for file, line in sites)
            is_namesake = (scope.imported(node.func) or "").startswith(("tensorflow", "numpy"))
            if not (is_seen or is_traced or is_namesake):
                places.append(f"{readable(Path(scope.file).name)}:{node.lineno}")
    return places


def _paid(row: FunctionAdvice, trial: Trial, verdict: ScanVerdict) -> FunctionAdvice:
    if not (trial.is_kept or trial.conditions):
        return replace(row, verdict="unsure", reason="its edit was not confirmed")
    return replace(
        row,
        verdict=verdict if trial.is_kept else "conditional",
        reason=trial.description,
        is_patched=trial.is_kept,
        conditions=trial.conditions,
        gain=trial.gain if trial.conditions else None,
    )


def _judged_rewrite(row: FunctionAdvice, trial: Trial) -> FunctionAdvice:
    if trial.gain:
        return _paid(row, trial, "rewrite")
    assert trial.rewrite
    tried = f"{'Not tried' if trial.rewrite.faults else 'Tried'}: {trial.description}."
    findings = [fault.finding(tried) for fault in trial.faults] + _findings(
        trial.attempts[-1:], trial
    )
    outcome = "it would change what the script does" if findings else "no clear gain"
    if trial.attempts:
        outcome = _why_dropped(
            trial, FunctionCalls(key="", calls=row.calls.calls, seconds=row.calls.seconds)
        )
    elif trial.rewrite.new_function and not findings:
        outcome = "a conditional edit covers it"
    return replace(row, reason=f"{trial.description}? {outcome}", findings=findings)


def _findings(attempts: Iterable[Attempt], trial: Trial) -> list[Finding]:
    return list(dict.fromkeys(f for a in attempts for f in attempt_findings(a, trial.attempts)))


def _why_dropped(trial: Trial, eager: FunctionCalls) -> str:
    last = trial.attempts[-1]
    if last.is_unverifiable:
        return "a graph cannot repeat its random draws, so it could not be verified"
    if last.faults:
        return FAULTS.get(last.faults[0].cause.kind, "a graph would change what it does")
    return _why_unpaid(eager, last.calls)


def _judged(row: FunctionAdvice, function: Scope, evidence: Evidence) -> FunctionAdvice:
    calls, best = row.calls, evidence.best
    trial = evidence.functions.get(function.key, Trial())
    wasted = wasted_builds(function, calls) if candidates.wastes_builds(function, calls) else []
    now = best.run.calls_of(function.key)
    if now.calls < calls.calls / 2 and not trial.is_kept:
        return replace(row, verdict="covered", reason="runs inside a patched function")
    if trial.edits:
        modes: dict[str, ScanVerdict] = {"xla": "compile", "graph": "decorate"}
        row = _paid(row, trial, modes.get(trial.edits[-1].mode, "keep-eager"))
        ended = (
            patched_finding(f, trial.edits[0]) if trial.is_kept else f.finding() for f in wasted
        )
        return replace(row, findings=list(ended))
    # Among attempts that differ only in their dtypes, the last got furthest.
    telling = {(a.edit.action, a.edit.options, bool(a.edit.tensors)): a for a in trial.attempts}
    faults = _findings(telling.values(), trial)
    if calls.wrappers:
        if found := [unpatched_finding(fault, trial.attempts) for fault in wasted]:
            return replace(row, verdict="fix-first", reason="retraces", findings=found + faults)
        return replace(row, verdict="keep", reason="already a graph")
    if _is_rewritten(function, evidence):
        return replace(row, verdict="covered", reason="its time is in a rewrite")
    left = best.run.share(best.run.eager_seconds(now))
    is_worth_it = left >= WORTH_A_PERSON
    if trial.attempts:
        verdict: ScanVerdict = "fix-first" if is_worth_it and faults else "keep-eager"
        verdict = "unsure" if trial.attempts[-1].is_unverifiable else verdict
        shown = faults if is_worth_it or calls.calls > 1 else []
        return replace(row, verdict=verdict, reason=_why_dropped(trial, calls), findings=shown)
    if function.key in evidence.withheld:
        return replace(row, verdict="covered", reason="its time is in a conditional edit")
    its_best = best.program.scopes[function.key]
    barrier = extraction.dearest_barrier(its_best, best, evidence.barred) if is_worth_it else None
    # A function that was tried gives its reasons in its own row.
    if barrier and barrier.scope.key not in evidence.functions:
        cause = EagerLoop(now.ops, left, barrier.why)
        finding = Diagnosis(cause, "eager", barrier.scope.quote(barrier.line)).finding()
        return replace(row, verdict="fix-first", reason="eager work in a loop", findings=[finding])
    if now.ops < calls.ops / 2:
        return replace(row, verdict="covered", reason="most of its ops are now in a graph")
    if why_not := candidates.Candidates(best).why_not(its_best):
        place = _dearest_line(calls) if row.share >= WORTH_A_PERSON else ""
        return replace(row, verdict="keep-eager", reason=why_not + place)
    if need := sure_need_of_a_value(function, evidence.original.run, evidence.original.origins):
        reason = f"`{need.name}` needs a value, at {need.quote.partition(': ')[0]}"
        return replace(row, verdict="keep-eager", reason=reason)
    return row


def _is_rewritten(function: Scope, evidence: Evidence) -> bool:
    """Whether rewrites in it, or in what it calls, hold much of its time."""
    program, calls = evidence.original.program, evidence.original.run.calls_of(function.key)
    inside = {function.key, *calls.callees}
    seconds = sum(
        trial.rewrite.seconds
        for (file, line, _), trial in evidence.rewrites.items()
        if trial.rewrite and trial.is_kept and program.scope_at(file, line).key in inside
    )
    return seconds > (calls.seconds if function.parent else calls.own_seconds) / 3


def _dearest_line(calls: FunctionCalls) -> str:
    """Name its costliest line. A graph that it calls is left out, as that has its own row."""
    line = max(calls.line_seconds, key=calls.line_seconds.__getitem__, default=None)
    return f"; its dearest eager line is {line}" if line else ""


def _why_unpaid(eager: FunctionCalls, graph: FunctionCalls) -> str:
    """Say how many calls would repay the tracing, since people shorten a script to scan it."""
    if graph.traces and graph.build_s <= graph.seconds / 2:
        return "tried: no clear gain"
    warm_calls = graph.calls - graph.traces
    if graph.traces and warm_calls > 0:
        saving = eager.seconds / eager.calls - (graph.seconds - graph.build_s) / warm_calls
        if saving > 0 and (calls := graph.build_s / saving) > eager.calls:
            return f"tried: it takes about {float(f'{calls:.2g}'):,.0f} calls to repay tracing"
        if saving > 0:
            return "tried: too small a gain in a run this short"
    return "tried: its calls do not repay tracing"


def _kinds(calls: Sequence[Arguments]) -> dict[str, str]:
    kinds = {}
    for name in dict.fromkeys(place for call in calls for place in call if place.isidentifier()):
        seen = [call[name] for call in calls if name in call]
        first = seen[0]
        if "dtype" in first:
            kind = f"{first['dtype']} {first.get('shape', '')}".strip()
        elif "identity" in first:
            kind = class_name(first["identity"])
        else:
            labels = {"value": "Python value", "flag": "flag", "length": "list", "keys": "dict"}
            kind = next((label for key, label in labels.items() if key in first), "dataset")
        kinds[name] = f"{kind}, changing" if any(other != first for other in seen) else kind
    return kinds
