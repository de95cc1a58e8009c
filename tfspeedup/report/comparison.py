"""A comparison of two environments, for the terminal and for a pull request."""

import re

from rich.console import Console
from rich.text import Text

from tfspeedup.report.comparison_text import cell_name, counts_text, findings, headline
from tfspeedup.report.terminal import new_table, printable, say
from tfspeedup.stats import units
from tfspeedup.stats.changes import Change, Comparison
from tfspeedup.stats.estimates import estimate

HEADINGS = ["Verdict", "Case and mode", "Metric", "Old", "New", "Change (95% interval)"]
COLOURS = {"slower": "red", "faster": "green", "unsure": "yellow", "same": "dim"}
LEGEND = (
    "slower, faster: confirmed in fresh processes, and past the threshold. "
    "same: shown to be within the threshold. unsure: neither could be shown."
)


def _row(change: Change) -> list[str]:
    old, new = (units.seconds(estimate(arm, change.metric)) for arm in (change.old, change.new))
    name, metric = cell_name(change.record, change.new), units.METRIC_NAMES[change.metric]
    return [change.verdict, name, metric, old, new, units.percent_change(change.ratio)]


def _counts_beside(change: Change) -> str:
    """Counts belong to a mode, so they stand by its time per call, and by whatever changed."""
    is_shown = change.metric == "steady_s" or change.verdict in ("slower", "faster")
    return counts_text(change.changed_counts) if is_shown else ""


def print_comparison(console: Console, comparison: Comparison) -> None:
    table = new_table(HEADINGS[:3], HEADINGS[3:])
    for change in comparison.changes:
        verdict, name, *rest = _row(change)
        label = Text(printable(name))
        if counts := _counts_beside(change):
            label.append(f"\n  {counts}", "dim")
        table.add_row(Text(verdict, COLOURS[verdict]), label, *rest)
    for column in (table.columns[0], *table.columns[2:5]):
        column.no_wrap = True
    if comparison.changes:
        console.print(table)
        console.print(Text(f"\n{LEGEND}", "dim"))
    for line in findings(comparison):
        say(console, line)
    say(console, headline(comparison), "bold")


def _escaped(text: str) -> str:
    one_line = " ".join(printable(text).split())
    return re.sub(r"([\\`*\[\]<>|~&#!@$]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", one_line)


def comparison_markdown(comparison: Comparison) -> str:
    def table(changes: list[Change]) -> str:
        rows = [[*HEADINGS, "Changed counts"], ["---"] * 3 + ["---:"] * 3 + ["---"]]
        rows += [[*map(_escaped, _row(change)), _counts_beside(change)] for change in changes]
        return "\n".join(f"| {' | '.join(row)} |" for row in rows)

    changed = [change for change in comparison.changes if change.verdict in ("slower", "faster")]
    others = comparison.changes[len(changed) :]
    parts = [f"### {_escaped(headline(comparison))}"]
    parts.append("\n".join(f"- {_escaped(line)}" for line in findings(comparison)))
    if changed:
        parts.append(table(changed))
    if others:
        summary = f"<summary>{len(others)} without a confirmed change</summary>"
        parts.append(f"<details>{summary}\n\n{table(others)}\n\n</details>")
    return "\n\n".join([*parts, LEGEND]) + "\n"
