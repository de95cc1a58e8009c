"""What all terminal output shares. Text from users or from TensorFlow is never read as markup."""

import os
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tfspeedup.errors import printable
from tfspeedup.output.provenance import span
from tfspeedup.records.record import InstallInfo, Record
from tfspeedup.subjects.catalogue import Workload

PIPED_WIDTH = 120


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Fall silent. A reader that has gone, as `head` does, must not change the exit status."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


def make_console(stderr: bool = False) -> Console:
    console = _Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = max(console.width, PIPED_WIDTH)
    return console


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


def describe_install(install: InstallInfo) -> str:
    versions = install.versions
    text = f"TensorFlow {versions['tensorflow']} (Keras {versions.get('keras', 'none')})"
    settings = [install.config] * install.is_configured + list(
        map("=".join, install.inherited.items())
    )
    return f"{text} with {', '.join(settings)}" if settings else text


def describe_setup(*records: Record) -> str:
    """Names the TensorFlow, the hardware and the rounds. The records are of one run."""
    record = max(records, key=lambda record: record.layout.pinned)
    rounds = span(sorted(each.rounds for each in records))
    installs = "; ".join(map(describe_install, record.installs))
    where = ", ".join(record.installs[0].gpus[:1]) or record.machine.cpu
    return f"{installs} on {where}, {record.layout.describe()}, {rounds} rounds"
