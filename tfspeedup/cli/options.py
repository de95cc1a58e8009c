"""Arguments and options that several commands share."""

import enum
from pathlib import Path
from typing import Annotated

import typer

from tfspeedup.engine.session import IN_PLACE_VARIABLE, NETWORK_VARIABLE
from tfspeedup.files import require_writable


class DeviceName(enum.StrEnum):
    cpu = "cpu"
    gpu = "gpu"


def writable(path: Path | None) -> Path | None:
    return path and require_writable(path)


def output_file(flag: str, description: str) -> typer.models.OptionInfo:
    """Declare an output option. To be guarded, name its parameter as in `output_guard.KINDS`."""
    return typer.Option(flag, metavar="FILE", dir_okay=False, help=description)


SPEC_HELP = (
    "A release (2.20.0, or 2.20), a pip requirement or wheel, or a Python that has TensorFlow."
)
CONFIG_HELP = "`default`, or settings such as onednn=off,threads=1. Capitals name a variable."


def config_option(flag: str, description: str) -> typer.models.OptionInfo:
    return typer.Option(flag, metavar="CONFIG", help=description)


OneSpec = Annotated[str | None, typer.Option("--tf", metavar="SPEC", help=SPEC_HELP)]
With = Annotated[
    list[str] | None,
    typer.Option(
        "--with",
        metavar="REQUIREMENT",
        help="Add a package, a requirements file or a local project to TensorFlow. Repeat it.",
    ),
]
Inputs = Annotated[
    str,
    typer.Option(
        "--inputs",
        metavar="NAME",
        help="What gives the argument tuple of each call. For a saved model, FILE.npz or .npy.",
    ),
]
Batch = Annotated[
    str | None,
    typer.Option("--batch", metavar="N,N...", help="A saved model's batch sizes. Default: 1."),
]
Shape = Annotated[
    list[str] | None,
    typer.Option(
        "--shape",
        metavar="N,N...",
        help="The shape of a saved model's input, without its batch axis. For several inputs, "
        "repeat it as NAME=N,N...",
    ),
]
Targets = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="TARGET",
        help="A family, a workload, a glob, FILE.py:FUNCTION, a saved model, or your own suite's "
        "file or folder. Default: the whole catalogue.",
        show_default=False,
    ),
]
JsonFile = Annotated[Path | None, output_file("--json", "Also write the result as JSON.")]
MarkdownFile = Annotated[Path | None, output_file("--markdown", "Also write Markdown.")]
PlotFile = Annotated[
    Path | None, output_file("--plot", "Also draw the ratios: .png, .svg or .pdf.")
]
Results = Annotated[
    Path | None,
    typer.Option(metavar="DIR", file_okay=False, help="The results folder. Default: results/."),
]
Quick = Annotated[
    bool, typer.Option("--quick", help="Fewer rounds; with no TARGET, the headline workloads only.")
]
Sweep = Annotated[bool, typer.Option("--sweep", help="Every size of each workload, not just one.")]
DeviceOption = Annotated[DeviceName, typer.Option("--device", help="Where to measure.")]
ShardOption = Annotated[
    str,
    typer.Option("--shard", metavar="I/N", help="Measure only the I-th of N shares of the cases."),
]
Unpinned = Annotated[
    bool,
    typer.Option(
        "--unpinned/--pinned",
        help="Leave threads to the system, as programs do, or pin them, for steadier ratios.",
    ),
]
NoFork = Annotated[
    bool, typer.Option("--no-fork", help="Import TensorFlow anew in each worker: slower.")
]
Timeout = Annotated[
    float,
    typer.Option(metavar="SECONDS", min=1, max=86400, help="Stop a mode that is silent this long."),
]
Network = Annotated[
    bool,
    typer.Option(
        "--network",
        envvar=NETWORK_VARIABLE,
        help="Let your code use the network. Whatever it sends, it then sends many times.",
    ),
]
InPlace = Annotated[
    bool,
    typer.Option(
        "--in-place",
        envvar=IN_PLACE_VARIABLE,
        help="Run your code without the sandbox, so that it changes your real files each time.",
    ),
]
