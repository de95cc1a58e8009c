"""A comparison of two installs, for the terminal and for a pull request."""

import re
from collections import Counter

from rich.console import Console
from rich.text import Text

from tfspeedup.engine.cases import case_title
from tfspeedup.records import Arm, InstallInfo, Record
from tfspeedup.report import units
from tfspeedup.report.terminal import new_table, printable, say
from tfspeedup.stats.changes import WORST_FIRST, Change, Comparison, changed_versions
from tfspeedup.stats.estimates import estimate
from tfspeedup.stats.history import Step

HEADINGS = ["Verdict", "Case and mode", "Metric", "Old", "New", "Change (95% interval)"]
COLOURS = {"slower": "red", "faster": "green", "unsure": "yellow", "same": "dim"}
LEGEND = (
    "slower, faster: confirmed in fresh processes, and past the threshold. "
    "same: shown to be within the threshold. unsure: neither could be shown."
)


def cell_name(record: Record, arm: Arm) -> str:
    return ", ".join(filter(None, [case_title(record.workload, record.params), arm.form, arm.mode]))


def install_name(install: InstallInfo) -> str:
    version = install.versions["tensorflow"]
    return install.label if version in install.label else f"{install.label} ({version})"


def versions_text(old: InstallInfo, new: InstallInfo) -> str:
    changed = changed_versions(old, new)
    return ", ".join(f"{name} {before} to {after}" for name, (before, after) in changed.items())


def counts_text(change: Change | Step) -> str:
    counts = change.changed_counts.items()
    return ", ".join(f"{name.replace('_', ' ')} {old:,} to {new:,}" for name, (old, new) in counts)


def _headline(comparison: Comparison) -> str:
    tally = Counter(change.verdict for change in comparison.changes)
    counts = [f"{tally[verdict]} {verdict}" for verdict in WORST_FIRST if tally[verdict]]
    if broken := sum(change.is_regression for change in comparison.status_changes):
        counts.insert(0, f"{broken} broken")
    outcome = "Regression" if comparison.has_regression else "No regression found"
    names = f"{install_name(comparison.old)} to {install_name(comparison.new)}"
    return f"{outcome} from {names}: {', '.join(counts) or 'nothing was measured'}."


def _findings(comparison: Comparison) -> list[str]:
    lines = [
        f"{'Broken' if change.is_regression else 'Status'}: {cell_name(change.record, change.new)} "
        f"was {change.old.status} and is {change.new.status}: {change.reason}"
        for change in comparison.status_changes
    ]
    if any(c.verdict == "slower" and c.new.mode == "eager" for c in comparison.changes):
        lines.append("Eager mode got slower. That raises the speedup over eager, but is no gain.")
    versions = versions_text(comparison.old, comparison.new)
    return [*lines, f"Dependencies that differ: {versions or 'none'}."]


def _row(change: Change) -> list[str]:
    old, new = (units.seconds(estimate(arm, change.metric)) for arm in (change.old, change.new))
    name, metric = cell_name(change.record, change.new), units.METRIC_NAMES[change.metric]
    return [change.verdict, name, metric, old, new, units.percent_change(change.ratio)]


def _counts_beside(change: Change) -> str:
    """Counts belong to a mode, so they stand by its time per call, and by whatever changed."""
    is_shown = change.metric == "steady_s" or change.verdict in ("slower", "faster")
    return counts_text(change) if is_shown else ""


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
    console.print(table)
    console.print(Text(f"\n{LEGEND}", "dim"))
    for line in _findings(comparison):
        say(console, line)
    say(console, _headline(comparison), "bold")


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
    parts = [f"### {_escaped(_headline(comparison))}"]
    parts.append("\n".join(f"- {_escaped(line)}" for line in _findings(comparison)))
    if changed:
        parts.append(table(changed))
    if others:
        summary = f"<summary>{len(others)} without a confirmed change</summary>"
        parts.append(f"<details>{summary}\n\n{table(others)}\n\n</details>")
    return "\n\n".join([*parts, LEGEND]) + "\n"
