"""Tables for the terminal. All that comes from users or from TensorFlow is plain Text."""

import os
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tfspeedup.records import Arm, Record
from tfspeedup.stats import units
from tfspeedup.stats.summary import Summary, summarise
from tfspeedup.subjects.catalogue import Workload

PIPED_WIDTH = 120
RUN_LEGEND = (
    "Per call: time once warm, ± its 95% interval. Speedup: eager's time over this mode's, with "
    "its 95% interval; below 1x is slower than eager. Break-even: calls that repay the first call."
)
FORM_LEGEND = "Form cost: time per call against the workload's first form in the same mode."


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """A reader that has gone, as `head` does, must not change the exit status."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


def make_console(stderr: bool = False) -> Console:
    console = _Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = max(console.width, PIPED_WIDTH)
    return console


def printable(text: str) -> str:
    """Control characters could rewrite the screen."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def say(console: Console, text: str, style: str = "") -> None:
    console.print(Text(printable(text), style), soft_wrap=True)


def new_table(left: Sequence[str], right: Sequence[str] = ()) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for heading in left:
        table.add_column(heading, overflow="fold")
    for heading in right:
        table.add_column(heading, justify="right", overflow="fold")
    return table


def print_workloads(console: Console, workloads: Iterable[Workload]) -> None:
    table = new_table(["Family", "Workload", "Question"])
    family = None
    for workload in workloads:
        sizes = "".join(f" [{name}: {str(all_)[1:-1]}]" for name, all_ in workload.sweep.items())
        shown_family = workload.family if workload.family != family else ""
        table.add_row(shown_family, workload.name, printable(workload.question + sizes))
        family = workload.family
    table.columns[0].no_wrap = table.columns[1].no_wrap = True
    console.print(table)


def describe_setup(record: Record) -> str:
    installs = "; ".join(
        f"TensorFlow {i.versions['tensorflow']} (Keras {i.versions.get('keras', 'none')})"
        for i in record.installs
    )
    where = ", ".join(record.installs[0].gpus[:1]) or record.machine.cpu
    return f"{installs} on {where}, {record.layout.describe()}, {record.rounds} rounds"


def arm_label(record: Record, arm: Arm) -> str:
    install = arm.install if len(record.installs) > 1 else None
    return ", ".join(filter(None, [install, arm.form, arm.mode]))


def print_results(console: Console, records: Sequence[Record], legend: bool = True) -> None:
    """Narrow terminals get fewer columns, rather than folded numbers."""
    has_forms = any(len(record.forms) > 1 for record in records)
    columns = ["Per call", "Speedup", "First call", "Break-even"]
    if console.width >= 100:
        columns += ["Tracing", "Traces"]
    if console.width >= PIPED_WIDTH:
        columns += ["Memory"]
    if has_forms:
        columns += ["Form cost"]
    table = new_table(
        ["Case and mode"], [c.replace(" ", "\n").replace("-", "-\n") for c in columns]
    )
    for column in table.columns[1:]:
        column.no_wrap = True
    notes: dict[str, int] = {}
    for record in records:
        table.add_row(Text(printable(record.title), "bold"))
        for arm in record.arms:
            summary = summarise(record, arm)
            marks = [notes.setdefault(note, len(notes) + 1) for note in _notes(record, summary)]
            label = f"  {arm_label(record, arm)}" + "".join(f" [{mark}]" for mark in marks)
            cells = _cells(summary)
            table.add_row(printable(label), *(cells[column] for column in columns))
    say(console, describe_setup(max(records, key=lambda record: record.layout.pinned)), "bold")
    console.print(table)
    console.print()
    for note, mark in notes.items():
        say(console, f"[{mark}] {note}")
    if legend:
        console.print(Text(f"{RUN_LEGEND} {FORM_LEGEND if has_forms else ''}".strip(), "dim"))


def _notes(record: Record, summary: Summary) -> list[str]:
    arm = summary.arm
    at = f" (at {arm.line})" if arm.line else ""
    return ([f"{arm.status}: {arm.reason}{at}"] if arm.reason else []) + summary.caveats


def _cells(summary: Summary) -> dict[str, str | Text]:
    arm, speedup = summary.arm, summary.speedup
    colour = (
        "" if not speedup or not speedup.excludes(1) else "green" if speedup.value > 1 else "red"
    )
    return {
        "Per call": units.seconds_with_error(summary.steady),
        "Speedup": Text(units.times_with_bounds(speedup), colour)
        if arm.status == "ok"
        else Text(arm.status, "yellow"),
        "First call": units.seconds(summary.first_call, 2),
        "Break-even": units.break_even(summary),
        "Tracing": units.seconds(summary.trace, 2),
        "Traces": str(arm.counts.traces) if arm.counts and arm.mode != "eager" else "",
        "Memory": units.size(summary.peak_device_memory_bytes or summary.peak_memory_bytes),
        "Form cost": units.times(summary.form_cost),
    }
