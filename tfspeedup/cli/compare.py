"""`tfspeedup compare` and `tfspeedup merge`."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from tfspeedup import paths
from tfspeedup.cli import options
from tfspeedup.cli.options import Device
from tfspeedup.cli.progress import progress_bar
from tfspeedup.commands.compare import Rules, compare_environments
from tfspeedup.commands.merge import read_comparison
from tfspeedup.engine.session import DEFAULT_TIMEOUT_S, Settings
from tfspeedup.environments.specs import resolve_environments
from tfspeedup.errors import EXIT_MEASUREMENT_FAILED, EXIT_REGRESSION, InputError
from tfspeedup.files import write_file
from tfspeedup.records import Record
from tfspeedup.report.terminal import make_console, say
from tfspeedup.stats.verdicts import COLD_THRESHOLD, FIRST_LOOK, SCREENING_ROUNDS, STEADY_THRESHOLD
from tfspeedup.subjects.selection import Shard, select_subjects

PLOT_SUFFIXES = (".png", ".svg", ".pdf")
EXIT_OF_OUTCOME = {"regression": EXIT_REGRESSION, "incomplete": EXIT_MEASUREMENT_FAILED}


def compare(
    old: Annotated[str, typer.Argument(metavar="OLD", help=options.SPEC_HELP)],
    new: Annotated[str, typer.Argument(metavar="NEW", help="The same kinds as OLD.")],
    targets: options.Targets = None,
    json: options.JsonFile = None,
    quick: options.Quick = False,
    markdown: options.MarkdownFile = None,
    plot: options.PlotFile = None,
    threshold: Annotated[
        float, typer.Option(metavar="PERCENT", help="The least change per call that counts.")
    ] = 100 * STEADY_THRESHOLD,
    cold_threshold: Annotated[
        float, typer.Option(metavar="PERCENT", help="The same for cold costs.")
    ] = 100 * COLD_THRESHOLD,
    rounds: Annotated[
        int | None,
        typer.Option(
            min=FIRST_LOOK,
            max=1000,
            help=f"The most for an unsure cell. Default: {SCREENING_ROUNDS}.",
        ),
    ] = None,
    device: options.DeviceOption = Device.cpu,
    results: options.Results = None,
    shard: options.ShardOption = "1/1",
    sweep: options.Sweep = False,
    unpinned: options.Unpinned = False,
    no_fork: options.NoFork = False,
    timeout: options.Timeout = DEFAULT_TIMEOUT_S,
) -> None:
    """Find what is slower under NEW than under OLD. Exits with 1 on a regression."""
    from tfspeedup.report.as_json import write_json

    if not all(0 < percent < math.inf for percent in (threshold, cold_threshold)):
        raise InputError("A threshold is a percentage above 0.")
    check_plot_format(plot)
    results = results or paths.default_results()
    options.writable(results)
    settings = Settings(device.value, not unpinned, not no_fork, timeout, span_s=0.5)
    share = Shard.parse(shard)
    subjects = select_subjects(targets or [], quick, sweep)
    if not targets and device == Device.gpu:
        subjects = [subject for subject in subjects if subject.gpu]
    if not share.of(subjects):
        say(make_console(), f"Shard {shard} has no case to measure.")
        if json:
            write_json(json, {"changes": []})
        return
    rules = Rules(threshold / 100, cold_threshold / 100, quick, rounds)
    with progress_bar() as progress:
        environments = resolve_environments([old, new], settings.device, progress.notify)
        records = compare_environments(
            subjects, share, environments, settings, rules, results, progress
        )
    show_comparison(records, json, markdown, plot or results / "compare.png")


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
) -> None:
    """Join the shards of a `compare` into one verdict, with the same exit status."""
    check_plot_format(plot)
    show_comparison(read_comparison(folders), json, markdown, plot)


def check_plot_format(plot: Path | None) -> None:
    if plot and plot.suffix.lower() not in PLOT_SUFFIXES:
        raise InputError(f"--plot takes a file ending in {', '.join(PLOT_SUFFIXES)}, not {plot}.")


def show_comparison(
    records: Sequence[Record], json: Path | None, markdown: Path | None, plot: Path | None
) -> None:
    from tfspeedup.report.as_json import write_json
    from tfspeedup.report.comparison import comparison_markdown, print_comparison
    from tfspeedup.report.comparison_json import compare_json
    from tfspeedup.report.plots.changes import ratio_chart
    from tfspeedup.report.plots.style import save_figure
    from tfspeedup.stats.changes import compare_records

    comparison = compare_records(records)
    if json:
        write_json(json, compare_json(comparison))
    if markdown:
        write_file(markdown, comparison_markdown(comparison))
    if plot and comparison.changes:
        save_figure(ratio_chart(comparison), plot)
        say(make_console(), f"The plot is {plot}.")
    print_comparison(make_console(), comparison)
    raise typer.Exit(EXIT_OF_OUTCOME.get(comparison.outcome, 0))
