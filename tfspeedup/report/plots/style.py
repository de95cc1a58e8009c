"""One look for every plot."""

import itertools
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from tfspeedup.records import Arm
from tfspeedup.report.terminal import printable
from tfspeedup.stats import units

WIDTH_INCHES = 7.5
MAX_LABEL = 52
# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
)
GREY = "#555555"
MODE_COLOURS = {"eager": GREY, "graph": BLUE, "xla": ORANGE, "signature": GREEN, "relaxed": PURPLE}
MODE_MARKERS = {
    "eager": "s",
    "graph": "o",
    "xla": "D",
    "signature": "^",
    "relaxed": "v",
    "concrete": "<",
    "no_autograph": ">",
}
FORM_LINES = ("-", "--", ":", "-.", (0, (6, 1, 1, 1, 1, 1)))

matplotlib.rcParams.update(
    {
        "font.size": 9,
        "text.parse_math": False,  # a $ in a user's name is a $
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.axisbelow": True,
        "axes.grid": True,
        "grid.color": "#E4E4E4",
        "legend.frameon": False,
        "legend.handlelength": 3,
        "lines.markersize": 4.5,
        "savefig.dpi": 130,
        "svg.hashsalt": "tfspeedup",
    }
)


def new_figure(height_inches: float = 3.4) -> tuple[Figure, Axes]:
    figure = Figure((WIDTH_INCHES, height_inches), layout="constrained")
    return figure, figure.add_subplot()


def row_figure(labels: list[str]) -> tuple[Figure, Axes]:
    """One row for each label, from the top down."""
    figure, axes = new_figure(1.2 + 0.21 * len(labels))
    axes.set_yticks(range(len(labels)), map(shortened, labels))
    axes.set_ylim(max(len(labels), 1) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    return figure, axes


def shortened(text: str) -> str:
    text = printable(text).replace("\n", " ")
    return text if len(text) <= MAX_LABEL else f"{text[:20]}…{text[21 - MAX_LABEL :]}"


def mode_style(mode: str) -> dict[str, Any]:
    return {"color": MODE_COLOURS.get(mode, SKY), "marker": MODE_MARKERS.get(mode, "P")}


def line_styles(arms: Iterable[Arm]) -> dict[tuple[str | None, str], dict[str, Any]]:
    """Colour tells the mode, and dashes tell the form."""
    keys = list(dict.fromkeys((arm.form, arm.mode) for arm in arms))
    dashes = dict(zip(dict.fromkeys(form for form, _ in keys), itertools.cycle(FORM_LINES)))
    return {
        (form, mode): mode_style(mode)
        | {"linestyle": dashes[form], "label": ", ".join(filter(None, [form, mode]))}
        for form, mode in keys
    }


def log_axis(axis: Axis, unit: str) -> None:
    """Call once the data is drawn. `unit` is "seconds", or a suffix for plain numbers."""
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})  # type: ignore[attr-defined]
    low, high = sorted(axis.get_view_interval())
    if high / low < 5:
        axis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
    else:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high / low < 300 else (1,)))
    axis.set_minor_locator(ticker.NullLocator())
    axis.set_major_formatter(lambda value, _: _tick(value, unit))


def _tick(value: float, unit: str) -> str:
    if unit != "seconds":
        return f"{value:,.10g}{unit}"
    number, name = units.seconds(value).split()
    return f"{number.rstrip('0').rstrip('.') if '.' in number else number} {name}"


def save_figure(figure: Figure, *paths: Path) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for path in paths:
            path.parent.mkdir(parents=True, exist_ok=True)
            figure.savefig(path)
            figure.set_layout_engine("none")  # the layout is most of the cost, and is now settled
