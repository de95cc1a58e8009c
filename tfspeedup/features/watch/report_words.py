"""A report in words and table cells, and as plain text. The HTML page uses the same words."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tfspeedup.diagnose.findings import finding_text
from tfspeedup.diagnose.words import counted
from tfspeedup.errors import printable
from tfspeedup.features.watch.watch_report import (
    FORECAST_OPS,
    Watched,
    WatchedFunction,
    WatchedLine,
    place_lines,
)
from tfspeedup.output.plain_tables import Table
from tfspeedup.stats.law import rough

MAX_ROWS = 12
MAX_FINDINGS = 12
MAX_LINES = 5
MAX_SLOWEST = 10
NOTHING_SEEN = "no Python process that imports TensorFlow was seen."


def duration(seconds: float) -> str:
    if seconds >= 0.9995:
        return f"{seconds:,.0f} s" if seconds >= 9.95 else f"{seconds:.1f} s"
    return f"{seconds * 1000:.0f} ms"


def headline(report: Watched) -> str:
    if not report.processes:
        return "nothing could be watched." if report.gaps else NOTHING_SEEN
    compiles = sum(function.xla_compiles or 0 for function in report.functions)
    trace_s = sum(function.trace_s for function in report.functions)
    xla_s = sum(function.xla_s or 0 for function in report.functions)
    facts = [
        counted(report.calls, "tf.function call"),
        f"{counted(report.traces, 'trace')} ({duration(trace_s)})",
    ]
    if compiles:
        facts.append(f"{counted(compiles, 'XLA compilation')} ({duration(xla_s)})")
    facts.append(counted(report.eager_ops, "eager op"))
    if report.processes > 1:
        facts.append(f"{report.processes} processes")
    if report.findings:
        verdict = f"{counted(len(report.findings), 'finding')}, {duration(report.lost_s)} lost"
    elif report.over_baseline:
        verdict = "the baseline is exceeded"
    elif report.gaps:
        verdict = "a part of the run was not watched"
    elif report.costs:
        verdict = "only new models are traced again"
    else:
        verdict = "nothing keeps retracing"
    if report.is_mostly_eager:
        verdict += f", and eager lines take {duration(report.eager_s)}"
    return f"{verdict}. {', '.join(facts)}."


def place(row: WatchedFunction | WatchedLine) -> str:
    return f"{row.file}:{row.line}" if row.file else "in a library"


def function_table(report: Watched, limit: int | None = None) -> Table:
    def cost(seconds: float | None) -> str:
        return "?" if seconds is None else duration(seconds) if seconds else ""

    rows = [["Function", "Where", "Calls", "Traces", "Tracing", "Compiles", "XLA", "Lost"]]
    for each in report.functions[:limit]:
        compiles = "?" if each.xla_compiles is None else f"{each.xla_compiles or ''}"
        counts = [f"{each.calls:,}", f"{each.traces:,}", cost(each.trace_s), compiles]
        rows.append([each.title, place(each), *counts, cost(each.xla_s), cost(each.lost_s)])
    more = len(report.functions) - len(rows) + 1
    return Table(f"Functions ({more} more are in the JSON)" if more else "Functions", rows)


def detail_tables(report: Watched, always: bool = False) -> Iterator[Table]:
    # With findings, the table of functions says the same, except for the names of tests.
    if report.traces_for_long and (not report.findings or any(s.test for s in report.slowest)):
        yield _slowest_table(report)
    if report.is_mostly_eager or (always and report.eager_ops):
        lines = report.top_lines("eager_ops", MAX_LINES)
        rows = [[place(x), x.text, f"{x.eager_ops:,}", duration(x.eager_s)] for x in lines]
        yield Table("Lines that run the most eager ops", [["Where", "Line", "Ops", "Time"], *rows])
    if report.waits_for_input or (always and report.input_wait_s >= 0.001):
        lines = report.top_lines("input_wait_s", MAX_LINES)
        rows = [[place(line), line.text, duration(line.input_wait_s)] for line in lines]
        title = f"Waiting for tf.data: {duration(report.input_wait_s)} in a run of "
        yield Table(title + duration(report.seconds), [["Where", "Line", "Wait"], *rows])


def _slowest_table(report: Watched) -> Table:
    has_tests = any(slow.test for slow in report.slowest)
    rows = [["Function", "In" if has_tests else "Where", "Traces", "Time"]]
    for slow in report.slowest[:MAX_SLOWEST]:
        function = report.functions[slow.function]
        names = [function.title, place(function)]
        if has_tests:
            names = [f"{function.title} ({place(function)})", slow.test or ""]
        rows.append([*names, f"{slow.traces:,}", duration(slow.seconds)])
    spent = f"{duration(report.building_s)} in a run of {duration(report.seconds)}"
    return Table(f"Slowest traces (building graphs took {spent})", rows)


def titled_findings(report: Watched) -> list[tuple[str, str]]:
    return [
        (f"{finding.kind}: {function.title} ({place(function)})", finding_text(finding))
        for function in report.functions
        for finding in function.findings
    ]


def titled_costs(report: Watched) -> list[tuple[str, str]]:
    return [
        (
            f"note: {cost.subject} is new on each lap",
            f"Each of the {cost.models:,} needs its own traces. They took "
            f"{duration(cost.seconds)}, which is a cost and not time lost."
            + (f"\nAt {cost.caller}" if cost.caller else "")
            + place_lines(cost.made_at, cost.library_line),
        )
        for cost in report.costs[:MAX_LINES]
    ]


def remarks(report: Watched) -> list[str]:
    return [
        *(f"Over the baseline: {line}" for line in report.over_baseline),
        *(f"Incomplete: {gap}" for gap in report.gaps),
        *report.notes,
        *([_eager_outlook(report)] if report.is_mostly_eager else []),
    ]


def _eager_outlook(report: Watched) -> str:
    pace = f"Eager lines take {report.eager_s / report.eager_ops * 1e6:,.0f} µs per op."
    outlook = "The published results have no such pace, so there is no forecast."
    if gain := report.eager_forecast:
        outlook = (
            f"Forecast, for this CPU: a graph would run them roughly {rough(gain['low'])} as fast "
            f"in calls of {FORECAST_OPS[0]} ops, and {rough(gain['high'])} in calls of "
            f"{FORECAST_OPS[1]:,}, unless the time goes to other libraries."
        )
    script = re.fullmatch(r"\S*python[\d.]*(?:\.exe)? (\S+\.py|-m \S+)( .+)?", report.command or "")
    command = "check FILE.py:FUNCTION"
    if script and script[1] != "-m pytest":
        command = f"scan {script[1]}" + (f" --{script[2]}" if script[2] else "")
    return f"{pace} {outlook} To measure it: tfspeedup {command}"


def report_text(report: Watched) -> str:
    """Return the report as plain text, which for a healthy run is one line."""
    parts = []
    if report.findings or report.over_baseline:
        parts.append(function_table(report, MAX_ROWS).text())
    findings = titled_findings(report)
    for title, text in [*findings[:MAX_FINDINGS], *titled_costs(report)]:
        parts.append(f"{title}\n{text}".replace("\n", "\n  "))
    if len(findings) > MAX_FINDINGS:
        parts.append(f"{len(findings) - MAX_FINDINGS} more findings are in the JSON.")
    parts += map(Table.text, detail_tables(report))
    if said := remarks(report):
        parts.append("\n".join(said))
    return printable("\n\n".join([f"tfspeedup: {headline(report)}", *parts]))
