"""`tfspeedup check`."""

from typing import Annotated

import typer

from tfspeedup.cli import options
from tfspeedup.cli.options import Device
from tfspeedup.cli.progress import progress_bar
from tfspeedup.errors import EXIT_MEASUREMENT_FAILED, EXIT_REGRESSION
from tfspeedup.report.terminal import make_console
from tfspeedup.subjects.functions import DEFAULT_INPUTS


def check(
    target: Annotated[
        str, typer.Argument(metavar="FILE.py:FUNCTION", help="Or package.module:function.")
    ],
    json: options.JsonFile = None,
    inputs: options.Inputs = DEFAULT_INPUTS,
    tf: options.OneSpec = None,
    device: options.DeviceOption = Device.cpu,
    no_fork: options.NoFork = False,
    timeout: options.Timeout = 60,
) -> None:
    """Say whether to decorate your function, and why. Exits with 1 if it needs fixing first."""
    from tfspeedup.api.checking import check as check_function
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
    if json:
        write_json(json, advice_json(advice))
    print_advice(make_console(), advice)
    if advice.verdict == "fix-first":
        raise typer.Exit(EXIT_REGRESSION)
    if advice.eager_failed:
        raise typer.Exit(EXIT_MEASUREMENT_FAILED)
