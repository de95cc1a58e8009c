"""`tfspeedup compare` and `tfspeedup merge`."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tfspeedup.cli import options
from tfspeedup.cli.options import DeviceName
from tfspeedup.cli.progress_bar import progress_bar
from tfspeedup.engine.session import DEFAULT_TIMEOUT_S
from tfspeedup.errors import InputError
from tfspeedup.features.compare.budget import QUICK_BUDGET_S
from tfspeedup.features.compare.merge import read_comparison
from tfspeedup.files import write_file
from tfspeedup.output.terminal import make_console, say
from tfspeedup.stats.instructions import INSTRUCTION_THRESHOLD
from tfspeedup.stats.pairs import COUNT_THRESHOLD
from tfspeedup.stats.verdicts import (
    COLD_THRESHOLD,
    FIRST_LOOK,
    LEAST_STEADY_CHANGE,
    RULING_OUT_ROUNDS,
    SCREENING_ROUNDS,
    STEADY_THRESHOLD,
)
from tfspeedup.subjects.functions import DEFAULT_INPUTS

if TYPE_CHECKING:
    from tfspeedup.api.results import CompareResult

PLOT_SUFFIXES = (".png", ".svg", ".pdf")
SIDE_HELP = f"{options.SPEC_HELP} Or git:REVISION of your project; git:. is the working tree."
HtmlFile = Annotated[
    Path | None,
    options.output_file("--html", "Also write a page with the causes and flame graphs."),
]


def compare(
    old: Annotated[str, typer.Argument(metavar="OLD", help=SIDE_HELP)],
    new: Annotated[str, typer.Argument(metavar="NEW", help="The same kinds as OLD.")],
    targets: options.Targets = None,
    json: options.JsonFile = None,
    quick: options.Quick = False,
    markdown: options.MarkdownFile = None,
    plot: options.PlotFile = None,
    html: HtmlFile = None,
    tf: Annotated[
        str | None, typer.Option(metavar="SPEC", help="The TensorFlow for a git:REVISION.")
    ] = None,
    old_config: Annotated[
        str | None, options.config_option("--old-config", f"For OLD: {options.CONFIG_HELP}")
    ] = None,
    new_config: Annotated[
        str | None, options.config_option("--new-config", "For NEW, likewise.")
    ] = None,
    extras: options.With = None,
    inputs: options.Inputs = DEFAULT_INPUTS,
    batch: options.Batch = None,
    shape: options.Shape = None,
    threshold: Annotated[
        float | None,
        typer.Option(
            metavar="PERCENT",
            help="Allow the time per call to change by this much. "
            f"Default: {100 * STEADY_THRESHOLD:g}, and a confirmed change counts from "
            f"{100 * LEAST_STEADY_CHANGE:g} unless it is shown to be under that. "
            f"With --instructions: {100 * INSTRUCTION_THRESHOLD:g}.",
        ),
    ] = None,
    cold_threshold: Annotated[
        float | None,
        typer.Option(
            metavar="PERCENT",
            help="Allow the first call and tracing to change by this much. "
            f"Default: {100 * COLD_THRESHOLD:g}; with --instructions, as --threshold.",
        ),
    ] = None,
    counts: Annotated[
        bool,
        typer.Option(
            "--counts/--timed",
            help="Time nothing: compare results, traces, compiles, graph size and Python calls.",
        ),
    ] = False,
    instructions: Annotated[
        bool,
        typer.Option(
            "--instructions/--no-instructions",
            help="Time nothing: compare results, traces and instructions. It needs Valgrind.",
        ),
    ] = False,
    count_threshold: Annotated[
        float | None,
        typer.Option(
            metavar="PERCENT",
            help="How much graph size and Python calls may grow. "
            f"Default: {100 * COUNT_THRESHOLD:g} with --counts, otherwise no limit.",
        ),
    ] = None,
    explain: Annotated[
        bool,
        typer.Option("--explain", help="Name the package, lines and ops behind each change."),
    ] = False,
    rounds: Annotated[
        int | None,
        typer.Option(
            min=FIRST_LOOK,
            max=1000,
            help="Measure an undecided time for up to this many rounds. "
            f"Default: {SCREENING_ROUNDS}. One that may be much slower gets at least "
            f"{RULING_OUT_ROUNDS}.",
        ),
    ] = None,
    budget: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            help="Begin no round after this long, and give the outcome so far. "
            f"Default: no limit; with --quick, {QUICK_BUDGET_S} for each case.",
        ),
    ] = None,
    device: options.DeviceOption = DeviceName.cpu,
    results: options.Results = None,
    shard: options.ShardOption = "1/1",
    sweep: options.Sweep = False,
    unpinned: options.Unpinned = False,
    no_fork: options.NoFork = False,
    timeout: options.Timeout = DEFAULT_TIMEOUT_S,
    in_place: options.InPlace = False,
    network: options.Network = False,
) -> None:
    """Find what is slower under NEW than under OLD. Exits with 1 if so, 3 if it cannot tell."""
    from tfspeedup.api import measuring
    from tfspeedup.features.compare.tables import print_comparison

    check_plot_format(plot)
    if plot and (counts or instructions):
        flag = "--counts" if counts else "--instructions"
        raise InputError(f"--plot draws ratios of times, and {flag} times nothing.")
    with contextlib.ExitStack() as after_the_bar, progress_bar() as progress:
        result = measuring.compare(
            old,
            new,
            targets,
            tf=tf,
            old_config=old_config,
            new_config=new_config,
            extras=extras,
            inputs=inputs,
            batch=batch,
            shape=shape,
            threshold=threshold,
            cold_threshold=cold_threshold,
            counts=counts,
            instructions=instructions,
            count_threshold=count_threshold,
            explain=explain or html is not None,
            quick=quick,
            sweep=sweep,
            rounds=rounds,
            shard=shard,
            results=results,
            device=device.value,
            pinned=not unpinned,
            fork=not no_fork,
            timeout_s=timeout,
            in_place=in_place,
            network=network,
            budget_s=budget,
            progress=progress,
            on_interrupt=lambda so_far: after_the_bar.callback(
                print_comparison, make_console(), so_far.comparison
            ),
        )
    show_comparison(result, json, markdown, html, plot or (result.folder or Path()) / "compare.png")


def merge(
    folders: Annotated[
        list[Path],
        typer.Argument(
            metavar="DIR...", exists=True, help="Folders that hold the shards' records."
        ),
    ],
    json: options.JsonFile = None,
    markdown: options.MarkdownFile = None,
    plot: options.PlotFile = None,
    html: HtmlFile = None,
) -> None:
    """Join the shards of a `compare` into one verdict, with the same exit status."""
    from tfspeedup.api.results import CompareResult

    check_plot_format(plot)
    show_comparison(CompareResult(read_comparison(folders)), json, markdown, html, plot)


def check_plot_format(plot: Path | None) -> None:
    if plot and plot.suffix.lower() not in PLOT_SUFFIXES:
        raise InputError(f"--plot takes a file ending in {', '.join(PLOT_SUFFIXES)}, not {plot}.")


def show_comparison(
    result: "CompareResult",
    json: Path | None,
    markdown: Path | None,
    html: Path | None,
    plot: Path | None,
) -> None:
    from tfspeedup.features.compare.tables import print_comparison
    from tfspeedup.output.as_json import write_json
    from tfspeedup.output.change_plots import ratio_chart
    from tfspeedup.output.plot_style import save_figure

    if json:
        write_json(json, result.to_json())
    if markdown:
        write_file(markdown, result.to_markdown())
    if html:
        write_file(html, result.to_html())
    if not result.records:
        say(make_console(), repr(result))
        return
    if plot and result.comparison.changes:
        save_figure(ratio_chart(result.comparison), plot)
        say(make_console(), f"The plot is {plot}.")
    print_comparison(make_console(), result.comparison)
    raise typer.Exit(result.exit_status)
