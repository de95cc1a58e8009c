"""`tfspeedup run` and `tfspeedup verify-gpu`."""

from typing import Annotated

import typer

from tfspeedup.cli import options
from tfspeedup.cli.options import DeviceName
from tfspeedup.cli.progress_bar import progress_bar
from tfspeedup.engine.session import DEFAULT_TIMEOUT_S, Settings
from tfspeedup.errors import EXIT_MEASUREMENT_FAILED
from tfspeedup.output.terminal import make_console, say
from tfspeedup.records.record import FULL_ROUNDS
from tfspeedup.subjects.functions import DEFAULT_INPUTS


def run(
    targets: options.Targets = None,
    json: options.JsonFile = None,
    quick: options.Quick = False,
    details: Annotated[
        bool, typer.Option("--details", help="Also show first calls, counts and memory.")
    ] = False,
    tf: Annotated[
        list[str] | None,
        typer.Option(metavar="SPEC", help=f"{options.SPEC_HELP} Repeat it, and they take turns."),
    ] = None,
    config: Annotated[
        list[str] | None,
        options.config_option("--config", f"{options.CONFIG_HELP} Repeat it, and they take turns."),
    ] = None,
    modes: Annotated[
        list[str] | None,
        typer.Option(
            "--mode", metavar="MODE", help="Measure only this mode, and eager. Repeat it."
        ),
    ] = None,
    extras: options.With = None,
    inputs: options.Inputs = DEFAULT_INPUTS,
    batch: options.Batch = None,
    shape: options.Shape = None,
    device: options.DeviceOption = DeviceName.cpu,
    results: options.Results = None,
    shard: options.ShardOption = "1/1",
    sweep: options.Sweep = False,
    history: Annotated[
        bool,
        typer.Option(
            "--history",
            help="The default size under every listed series of TensorFlow, or those of --tf. "
            "With --sweep, the other sizes under the last one only.",
        ),
    ] = False,
    top_up: Annotated[
        bool,
        typer.Option(
            "--top-up",
            help="Keep the stored samples of built-in workloads, and measure only what they lack. "
            "With --rounds 0, it only adds what needs no rounds.",
        ),
    ] = False,
    rounds: Annotated[
        int | None,
        typer.Option(
            min=0,
            max=1000,
            help=f"Processes per mode. Default: {FULL_ROUNDS}, and more where a figure is unsure.",
        ),
    ] = None,
    instructions: Annotated[
        bool,
        typer.Option("--instructions", help="Also count instructions. It needs Valgrind."),
    ] = False,
    unpinned: options.Unpinned = True,
    no_fork: options.NoFork = False,
    timeout: options.Timeout = DEFAULT_TIMEOUT_S,
    in_place: options.InPlace = False,
    network: options.Network = False,
) -> None:
    """Measure workloads, or your own function, eagerly, as a graph and under XLA."""
    from tfspeedup.api import measuring
    from tfspeedup.output.as_json import write_json
    from tfspeedup.output.config_table import print_configs
    from tfspeedup.output.instruction_table import print_instructions
    from tfspeedup.output.run_table import print_results
    from tfspeedup.output.serving_table import print_serving

    with progress_bar() as progress:
        result = measuring.run(
            targets,
            tf=tf,
            config=config,
            modes=modes,
            extras=extras,
            inputs=inputs,
            batch=batch,
            shape=shape,
            instructions=instructions,
            quick=quick,
            sweep=sweep,
            history=history,
            top_up=top_up,
            rounds=rounds,
            shard=shard,
            results=results,
            device=device.value,
            pinned=not unpinned,
            fork=not no_fork,
            timeout_s=timeout,
            in_place=in_place,
            network=network,
            progress=progress,
        )
    if json:
        write_json(json, {"cases": result.cases})
    console = make_console()
    if rounds == 0:
        say(console, f"Records under {result.folder} that were completed: {len(result.records)}.")
        return
    if not result.records:
        say(console, f"Shard {shard} has no case to measure.")
        return
    print_results(console, result.records, details=details)
    print_instructions(console, result.records)
    say(console, f"\nSaved under {result.folder}.")
    say(console, "`tfspeedup report` draws the plots and the site.")
    print_serving(console, result.records)
    print_configs(console, result.records)
    raise typer.Exit(result.exit_status)


def verify_gpu(tf: options.OneSpec = None, no_fork: options.NoFork = False) -> None:
    """Check that work lands on your GPU, and that the clock waits for it."""
    from tfspeedup.features.run.device_check import verify_device

    with progress_bar() as progress:
        checks = verify_device(tf, Settings(device="gpu", fork=not no_fork), progress)
    for passed, text in checks:
        say(make_console(), f"{'ok    ' if passed else 'FAILED'} {text}")
    if not all(passed for passed, _ in checks):
        raise typer.Exit(EXIT_MEASUREMENT_FAILED)
