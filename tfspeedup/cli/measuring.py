"""The commands that run TensorFlow."""

import math
from typing import Annotated

import typer

from tfspeedup import paths
from tfspeedup.cli import options
from tfspeedup.cli.options import Device
from tfspeedup.cli.progress import progress_bar
from tfspeedup.cli.viewing import check_plot_format, show_comparison
from tfspeedup.engine.cases import Shard, select_cases
from tfspeedup.engine.installs import resolve_installs
from tfspeedup.engine.run import QUICK_ROUNDS, run_cases
from tfspeedup.engine.session import (
    DEFAULT_TIMEOUT_S,
    QUICK_TURNS_BUDGET_S,
    TURNS_BUDGET_S,
    Settings,
)
from tfspeedup.errors import EXIT_MEASUREMENT_FAILED, EXIT_REGRESSION, InputError
from tfspeedup.records import FULL_ROUNDS, Gate
from tfspeedup.report.terminal import make_console, print_results, say
from tfspeedup.stats.verdicts import COLD_THRESHOLD, STEADY_THRESHOLD
from tfspeedup.store import read_records

OneSpec = Annotated[str | None, typer.Option("--tf", metavar="SPEC", help=options.SPEC_HELP)]


def run(
    targets: options.Targets = None,
    json: options.JsonFile = None,
    quick: options.Quick = False,
    tf: Annotated[
        list[str] | None,
        typer.Option(metavar="SPEC", help=f"{options.SPEC_HELP} Repeat it, and they take turns."),
    ] = None,
    device: options.DeviceOption = Device.cpu,
    results: options.Results = None,
    shard: options.ShardOption = "1/1",
    sweep: options.Sweep = False,
    rounds: Annotated[
        int | None,
        typer.Option(min=2, max=1000, help=f"Processes per arm. Default: {FULL_ROUNDS}."),
    ] = None,
    unpinned: options.Unpinned = False,
    no_fork: options.NoFork = False,
    timeout: options.Timeout = DEFAULT_TIMEOUT_S,
) -> None:
    """Measure workloads, or your own function, eagerly, as a graph and under XLA."""
    from tfspeedup.asv.export import export_to_asv
    from tfspeedup.report.as_json import run_json, write_json

    results = results or paths.default_results()
    options.writable(results)
    read_records(results)  # the export needs them all, so name a damaged one before measuring
    budget = QUICK_TURNS_BUDGET_S if quick else TURNS_BUDGET_S
    settings = Settings(device.value, not unpinned, not no_fork, timeout, turns_budget_s=budget)
    cases = Shard.parse(shard).of(select_cases(targets or [], quick, sweep))
    records = []
    if cases:
        with progress_bar() as progress:
            installs = resolve_installs(tf or [None], settings.device, progress.notify)
            rounds = rounds or (QUICK_ROUNDS if quick else FULL_ROUNDS)
            records = run_cases(cases, installs, settings, rounds, results, progress)
        print_results(make_console(), records)
    if json:
        write_json(json, run_json(records))
    if not records:
        say(make_console(), f"Shard {shard} has no case to measure.")
        return
    export_to_asv(read_records(results), results / "asv")
    say(make_console(), f"Saved under {results}. `tfspeedup report` draws the plots and the site.")
    arms = [arm for record in records for arm in record.arms]
    if any(arm.status == "failed" or arm.has_unexpected_traces for arm in arms):
        raise typer.Exit(EXIT_MEASUREMENT_FAILED)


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
        float, typer.Option(metavar="PERCENT", help="The same for the first call and tracing.")
    ] = 100 * COLD_THRESHOLD,
    device: options.DeviceOption = Device.cpu,
    results: options.Results = None,
    shard: options.ShardOption = "1/1",
    sweep: options.Sweep = False,
    unpinned: options.Unpinned = False,
    no_fork: options.NoFork = False,
    timeout: options.Timeout = DEFAULT_TIMEOUT_S,
) -> None:
    """Find what is slower under NEW than under OLD. Exits with 1 on a regression."""
    from tfspeedup.engine.compare import compare_installs
    from tfspeedup.report.as_json import write_json

    if not all(0 < percent < math.inf for percent in (threshold, cold_threshold)):
        raise InputError("A threshold is a percentage above 0.")
    check_plot_format(plot)
    results = results or paths.default_results()
    options.writable(results)
    settings = Settings(device.value, not unpinned, not no_fork, timeout, span_s=0.5)
    share = Shard.parse(shard)
    all_cases = select_cases(targets or [], quick, sweep)
    cases = share.of(all_cases)
    if not cases:
        say(make_console(), f"Shard {shard} has no case to measure.")
        if json:
            write_json(json, {"changes": []})
        return
    gate = Gate(
        steady_threshold=threshold / 100,
        cold_threshold=cold_threshold / 100,
        shard=share.number,
        shards=min(share.count, len(all_cases)),
    )
    with progress_bar() as progress:
        installs = resolve_installs([old, new], settings.device, progress.notify)
        records = compare_installs(cases, installs, settings, gate, quick, results, progress)
    show_comparison(records, json, markdown, plot or results / "compare.png")


def check(
    target: Annotated[
        str, typer.Argument(metavar="FILE.py:FUNCTION", help="Or package.module:function.")
    ],
    json: options.JsonFile = None,
    inputs: Annotated[
        str, typer.Option(metavar="NAME", help="What gives the argument tuple of each call.")
    ] = "inputs",
    tf: OneSpec = None,
    device: options.DeviceOption = Device.cpu,
    no_fork: options.NoFork = False,
    timeout: options.Timeout = 60,
) -> None:
    """Say whether to decorate your function, and why. Exits with 1 if it needs fixing first."""
    from tfspeedup.advice import check as check_function
    from tfspeedup.report.advice import advice_json, print_advice
    from tfspeedup.report.as_json import write_json

    with progress_bar() as progress:
        advice = check_function(
            target,
            inputs=inputs,
            tf=tf,
            device=device.value,
            fork=not no_fork,
            timeout_s=timeout,
            progress=progress,
        )
    print_advice(make_console(), advice)
    if json:
        write_json(json, advice_json(advice))
    if advice.verdict == "fix-first":
        raise typer.Exit(EXIT_REGRESSION)
    if advice.eager_failed:
        raise typer.Exit(EXIT_MEASUREMENT_FAILED)


def verify_gpu(tf: OneSpec = None) -> None:
    """Check that work lands on your GPU, and that the clock waits for it."""
    from tfspeedup.engine.device_check import verify_device

    with progress_bar() as progress:
        checks = verify_device(tf, Settings(device="gpu"), progress)
    for passed, text in checks:
        say(make_console(), f"{'ok    ' if passed else 'FAILED'} {text}")
    if not all(passed for passed, _ in checks):
        raise typer.Exit(EXIT_MEASUREMENT_FAILED)
