"""The outcome of `scan`, for the terminal and as JSON."""

import dataclasses
import statistics
from pathlib import Path

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from tfspeedup import system, units
from tfspeedup.diagnose.findings import finding_text
from tfspeedup.errors import readable
from tfspeedup.features.scan import payoff
from tfspeedup.features.scan.outcome import FunctionAdvice, ScanResult
from tfspeedup.output.as_json import Json, present
from tfspeedup.output.terminal import new_table, printable, say
from tfspeedup.stats.estimates import Estimate

MOST_ROWS = 12
MOST_FILES = 8
MOST_CONDITIONS = 5
DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
UNCHANGED = Estimate(1.0, 1.0, 1.0)
MUCH_WAITING = 0.25


def _relative(file: Path, result: ScanResult) -> str:
    return readable(system.relative_name(file, result.folder))


def _typical(result: ScanResult, side: int, measure: str = "seconds") -> float:
    return statistics.geometric_mean(getattr(pair[side], measure) for pair in result.pairs)


def scan_json(result: ScanResult) -> Json:
    original = result.original
    timed = {
        name: {
            side: [getattr(pair[n], name) for pair in result.pairs]
            for n, side in enumerate(("original", "patched"))
        }
        for name in ("seconds", "cpu_seconds")
        if result.pairs
    }
    return present(
        functions=[_function_json(function, result) for function in result.functions],
        speedup=payoff.speedup(result.pairs) or UNCHANGED,
        speedup_with_import=payoff.speedup(result.pairs, result.import_s) or UNCHANGED,
        **timed,
        import_s=result.import_s,
        observed_s=original.seconds,
        finished=original.ending == "finished",
        patch=result.patch.decode(errors="backslashreplace"),
        why_empty=result.why_empty,
        files=[{"path": path, "change": kind} for path, kind in _changed_files(result)],
        unverified=result.unverified,
        tensorflow=result.versions["tensorflow"],
    )


def _changed_files(result: ScanResult) -> list[tuple[str, str]]:
    """List the changed files. Paths inside the working folder are relative to it."""
    files = [(Path(name), file.kind) for name, file in (result.original.written or {}).items()]
    return [
        (_relative(path, result) if result.folder in path.parents else readable(str(path)), kind)
        for path, kind in files
    ]


def _print_changed_files(console: Console, result: ScanResult) -> None:
    if result.in_place or not (files := _changed_files(result)):
        return
    part = "A real run" if result.original.ending == "finished" else "The part that ran"
    say(console, f"{part} would change these files. scan has left them as they were.")
    for kind in ("deleted", "changed", "created"):
        paths = [path for path, its_kind in files if its_kind == kind]
        more = f", and {len(paths) - MOST_FILES} more" if len(paths) > MOST_FILES else ""
        if paths:
            say(console, f"  {kind}: {', '.join(paths[:MOST_FILES])}{more}")


def _function_json(function: FunctionAdvice, result: ScanResult) -> Json:
    calls, forecast = function.calls, function.forecast
    return {
        "name": function.name,
        "file": _relative(function.file, result),
        "line": function.line,
        "calls": calls.calls,
        "share": function.share,
        "traces": calls.traces,
        "xla_compiles": calls.xla_compiles,
        "decorated": bool(calls.wrappers),
        "arguments": function.argument_kinds,
        "verdict": function.verdict,
        "reason": function.reason,
        "patched": function.is_patched,
        "findings": [present(**dataclasses.asdict(finding)) for finding in function.findings],
        "conditions": [present(premise=c.premise, line=c.line) for c in function.conditions],
        **present(gain=function.gain),
        **present(**{"why_no_forecast" if isinstance(forecast, str) else "forecast": forecast}),
    }


def gain_sentence(result: ScanResult) -> str:
    if not result.patch:
        return f"The patch is empty: {result.why_empty}."
    old, new = (units.seconds(_typical(result, side), 2) for side in (0, 1))
    speedup = payoff.speedup(result.pairs)
    part = "the script" if result.original.ending == "finished" else "the part that ran"
    with_import = units.times(payoff.speedup(result.pairs, result.import_s))
    return (
        f"Patched, {part} gives the same results in {new} instead of {old}: "
        f"{units.times_with_bounds(speedup)} as fast, or {with_import} counting the "
        f"{units.seconds(result.import_s, 2)} that TensorFlow takes to import."
    )


def print_scan(console: Console, result: ScanResult, patch_file: Path | None) -> None:
    _print_table(console, result)
    for function in result.functions:
        if function.findings or function.conditions or function.forecast:
            place = f"{_relative(function.file, result)}:{function.line}"
            say(console, f"\n{function.name} ({place})", "bold")
        texts = [f"{finding.kind}: {finding_text(finding)}" for finding in function.findings]
        for text in texts + _conditions_text(function) + _forecast_text(function):
            console.print(Padding(Text(printable(text)), (0, 0, 0, 2), expand=False))
    console.print()
    for line in result.patch.split(b"\n") if result.patch else []:
        text = line.decode(errors="backslashreplace").rstrip("\r").expandtabs()
        say(console, text, DIFF_COLOURS.get(text[:1], ""))
    say(console, gain_sentence(result), "bold")
    if result.patch:
        speedup, gain = payoff.speedup(result.pairs), payoff.gain_in_cost(result.pairs, 0.9)
        if speedup and speedup.low <= 1:
            doubt = "The clock was too noisy to confirm that. The patch rests on CPU time"
            say(console, f"{doubt}, which shows {units.times(gain)}.", "yellow")
        say(console, _how_to_apply(result, patch_file))
    _print_changed_files(console, result)
    for note in result.unverified:
        console.print(Text(printable(f"Not verified: {note[0].lower()}{note[1:]}"), "yellow"))
    console.print(Text(printable(_legend(result)), "dim"))


def _forecast_text(function: FunctionAdvice) -> list[str]:
    if not isinstance(gain := function.forecast, Estimate):
        return [f"There is no forecast of what a graph would gain: {gain}."] if gain else []
    whole = 1 / (1 - function.share + function.share / gain.value)
    return [
        f"Forecast: as a graph, its work would have {units.about(gain)} the speed, and the script "
        f"about {units.number(whole, 2)}x, once tracing is repaid. "
        "That is a timed replay of its ops."
    ]


def _conditions_text(function: FunctionAdvice) -> list[str]:
    if not function.conditions:
        return []
    state = "In the patch" if function.is_patched else "Not in the patch without --assume"
    lines = [
        f"{state}: {function.reason}.",
        f"It gave the same results, {function.gain:.1f}x as fast in one run, as long as:",
    ]
    for condition in function.conditions[:MOST_CONDITIONS]:
        lines.append(f"- {condition.premise}.")
        lines += [f"  This line could break that: {condition.line}"] if condition.line else []
    if more := function.conditions[MOST_CONDITIONS:]:
        lines.append(f"- {len(more)} more hold, which --json lists.")
    return ["\n".join(lines)]


def print_observed(console: Console, rows: list[FunctionAdvice], folder: Path) -> None:
    """Show where the time goes, before the search, which may take minutes or be interrupted."""
    table = new_table(["Function", "Where"], ["Calls", "Time", "Traces"])
    for row in rows[:MOST_ROWS]:
        table.add_row(*_measured_cells(row, folder))
    if rows:
        console.print(table)


def _measured_cells(function: FunctionAdvice, folder: Path) -> list[Text | str]:
    calls = function.calls
    compiles = f", {calls.xla_compiles} XLA" if calls.xla_compiles else ""
    return [
        Text(printable(function.name)),
        Text(printable(f"{readable(system.relative_name(function.file, folder))}:{function.line}")),
        f"{calls.calls:,}" if calls.calls else "",
        f"{function.share:.0%}",
        f"{calls.traces:,}{compiles}" if calls.wrappers else "",
    ]


def _print_table(console: Console, result: ScanResult) -> None:
    if not result.functions:
        return
    table = new_table(["Function", "Where"], ["Calls", "Time", "Traces"])
    table.add_column("Verdict", overflow="fold")
    ranked = enumerate(result.functions)
    shown = [
        f for rank, f in ranked if rank < MOST_ROWS or f.is_patched or f.findings or f.conditions
    ]
    for function in shown:
        verdict = printable(f"{function.verdict}: {function.reason}")
        style = "green" if function.is_patched else ""
        table.add_row(*_measured_cells(function, result.folder), Text(verdict, style))
    console.print(table)
    if more := len(result.functions) - len(shown):
        say(console, f"{more} more take less time. --json lists them.", "dim")


def _how_to_apply(result: ScanResult, patch_file: Path | None) -> str:
    if not patch_file:
        return "Add --patch FILE to save the patch."
    if b"--- a/../" in result.patch:
        return "It changes files outside this folder, which git refuses: scan from their folder."
    return f"To apply it: git apply {readable(system.quoted(str(patch_file)))}"


def _legend(result: ScanResult) -> str:
    legend = "Time is the share of the run after the import, with what a function calls."
    if result.pairs:
        legend += (
            f" The speedup has a 95% interval from {len(result.pairs)} pairs of runs, compared "
            "up to rounding, from the same seeds and with these arguments only."
        )
        waiting = 1 - _typical(result, 0, "cost") / _typical(result, 0)
        if waiting > MUCH_WAITING:
            legend += (
                f" The original spent {waiting:.0%} of its time waiting, for a core or otherwise."
            )
    return f"{legend} TensorFlow {result.versions['tensorflow']}."
