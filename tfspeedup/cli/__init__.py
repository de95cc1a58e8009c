"""The `tfspeedup` command. Each command imports what it needs, so that `--help` is quick."""

import signal
import sys
from typing import NoReturn

import typer

from tfspeedup.cli import measuring, viewing
from tfspeedup.errors import EXIT_MEASUREMENT_FAILED, TfspeedupError
from tfspeedup.report.terminal import make_console, say

app = typer.Typer(
    help="Measure what tf.function gains and costs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command("list")(viewing.list_workloads)
app.command()(measuring.run)
app.command()(measuring.compare)
app.command()(measuring.check)
app.command()(viewing.report)
app.command()(viewing.merge)
app.command()(viewing.export)
app.command()(viewing.installs)
app.command()(measuring.verify_gpu)


class Interrupted(BaseException):
    """Typer would turn a KeyboardInterrupt into a silent exit."""


def _interrupt(number: int, frame: object) -> NoReturn:
    for handled in (signal.SIGINT, signal.SIGTERM):  # let the clean-up finish
        signal.signal(handled, signal.SIG_IGN)
    raise Interrupted(signal.Signals(number).name)


def _fail(message: str, status: int) -> NoReturn:
    say(make_console(stderr=True), message, "red")
    sys.exit(status)


def main() -> None:
    for handled in (signal.SIGINT, signal.SIGTERM):
        signal.signal(handled, _interrupt)
    try:
        app(prog_name="tfspeedup")
    except TfspeedupError as error:
        _fail(f"Error: {error}", error.exit_status)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        _fail(f"Error: {where}{error.strerror or error}.", EXIT_MEASUREMENT_FAILED)
    except Interrupted as stop:
        _fail(
            f"Interrupted by {stop}. What `run` or `compare` measured is saved, "
            "and the same command resumes it.",
            EXIT_MEASUREMENT_FAILED,
        )
