"""`tfspeedup check`."""

from typing import Annotated

import typer

from tfspeedup.cli import options
from tfspeedup.cli.options import DeviceName
from tfspeedup.cli.progress_bar import progress_bar
from tfspeedup.errors import EXIT_MEASUREMENT_FAILED, EXIT_REGRESSION, InputError
from tfspeedup.output.terminal import make_console
from tfspeedup.subjects.functions import DEFAULT_INPUTS


def check(
    target: Annotated[
        str,
        typer.Argument(
            metavar="FILE.py:FUNCTION",
            help="Or package.module:function, a saved model, or a workload's name.",
        ),
    ],
    json: options.JsonFile = None,
    inputs: options.Inputs = DEFAULT_INPUTS,
    batch: options.Batch = None,
    shape: options.Shape = None,
    untimed: Annotated[
        bool, typer.Option("--untimed", help="Give the findings alone, without timing the modes.")
    ] = False,
    forecast: Annotated[
        bool,
        typer.Option("--forecast", help="Only forecast a graph's gain, and trace nothing."),
    ] = False,
    calls: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            max=10**15,
            help="How often your program calls it. Judges the total time, first call included.",
        ),
    ] = None,
    tf: options.OneSpec = None,
    config: Annotated[
        list[str] | None, options.config_option("--config", options.CONFIG_HELP)
    ] = None,
    extras: options.With = None,
    device: options.DeviceOption = DeviceName.cpu,
    unpinned: options.Unpinned = True,
    no_fork: options.NoFork = False,
    timeout: options.Timeout = 60,
    in_place: options.InPlace = False,
    network: options.Network = False,
) -> None:
    """Say whether to decorate your function, and why. Exits with 1 if it needs fixing first."""
    from tfspeedup.engine.session import Settings
    from tfspeedup.environments.configs import configured, parse_configs
    from tfspeedup.environments.specs import resolve_environment
    from tfspeedup.features.check.checking import check_subject
    from tfspeedup.features.check.printing import checks_json, print_checks
    from tfspeedup.output.as_json import write_json
    from tfspeedup.subjects.selection import subjects_to_check

    chosen, *others = parse_configs(config or [])
    if others:
        raise InputError("check takes one --config. `tfspeedup run` compares several.")
    subjects = subjects_to_check(target, inputs, batch, shape)
    settings = Settings(
        device.value,
        pinned=not unpinned,
        fork=not no_fork,
        timeout_s=timeout,
        in_place=in_place,
        network=network,
    )
    with progress_bar() as progress:
        environment = resolve_environment(tf, device.value, progress.notify, extras or ())
        environment = configured(environment, chosen, progress.notify)
        checks = [
            check_subject(
                subject,
                environment,
                settings,
                progress,
                untimed=untimed,
                program_calls=calls,
                only_forecast=forecast,
            )
            for subject in subjects
        ]
    if json:
        write_json(json, checks_json(checks))
    print_checks(make_console(), checks)
    if any(advice.verdict == "fix-first" for advice in checks):
        raise typer.Exit(EXIT_REGRESSION)
    lacks_forecast = forecast and not all(a.forecast and a.forecast.graph for a in checks)
    if lacks_forecast or any(advice.eager_failed for advice in checks):
        raise typer.Exit(EXIT_MEASUREMENT_FAILED)
