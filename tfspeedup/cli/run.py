"""`tfspeedup run` and `tfspeedup verify-gpu`."""

from typing import Annotated

import typer

from tfspeedup import paths
from tfspeedup.cli import options
from tfspeedup.cli.options import Device
from tfspeedup.cli.progress import progress_bar
from tfspeedup.commands.run import QUICK_ROUNDS, run_subjects
from tfspeedup.engine.session import (
    DEFAULT_TIMEOUT_S,
    QUICK_TURNS_BUDGET_S,
    TURNS_BUDGET_S,
    Settings,
)
from tfspeedup.environments.specs import resolve_environments
from tfspeedup.errors import EXIT_MEASUREMENT_FAILED
from tfspeedup.records import FULL_ROUNDS
from tfspeedup.report.terminal import make_console, print_results, say
from tfspeedup.store import read_records
from tfspeedup.subjects.selection import Shard, select_subjects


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
    cases = Shard.parse(shard).of(select_subjects(targets or [], quick, sweep))
    records = []
    if cases:
        with progress_bar() as progress:
            environments = resolve_environments(tf or [None], settings.device, progress.notify)
            rounds = rounds or (QUICK_ROUNDS if quick else FULL_ROUNDS)
            records = run_subjects(cases, environments, settings, rounds, results, progress)
    if json:
        write_json(json, run_json(records))
    if not records:
        say(make_console(), f"Shard {shard} has no case to measure.")
        return
    export_to_asv(read_records(results), results / "asv")
    print_results(make_console(), records)
    say(make_console(), f"Saved under {results}. `tfspeedup report` draws the plots and the site.")
    arms = [arm for record in records for arm in record.arms]
    if any(arm.status == "failed" or arm.has_unexpected_traces for arm in arms):
        raise typer.Exit(EXIT_MEASUREMENT_FAILED)


def verify_gpu(tf: options.OneSpec = None) -> None:
    """Check that work lands on your GPU, and that the clock waits for it."""
    from tfspeedup.commands.device_check import verify_device

    with progress_bar() as progress:
        checks = verify_device(tf, Settings(device="gpu"), progress)
    for passed, text in checks:
        say(make_console(), f"{'ok    ' if passed else 'FAILED'} {text}")
    if not all(passed for passed, _ in checks):
        raise typer.Exit(EXIT_MEASUREMENT_FAILED)
