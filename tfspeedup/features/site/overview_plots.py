"""Speedup over the fastest eager code, for many workloads at once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.transforms import blended_transform_factory

from tfspeedup import units
from tfspeedup.output import plot_style as style
from tfspeedup.stats.answers import Answer
from tfspeedup.stats.law_fit import LONG_CALL, Fit
from tfspeedup.stats.summary import Summary

TITLE = "Speedup of tf.function over eager code"
WIDE_INCHES = 9.6
COLUMNS = {"Speedup": 0.695, "Tracing": 0.78, "First call": 0.87, "Repaid after": 0.985}
"""The right edge of each column, as a share of the figure's width."""
PLOT_WIDTH = 0.61


@dataclass(frozen=True)
class Row:
    label: str
    answer: Answer
    smallest: Answer | None = None


@style.styled
def speedup_chart(rows: Sequence[Row], narrow: bool = False) -> Figure:
    figure, axes = style.row_figure([row.label for row in rows], narrow)
    if not narrow:
        figure.set_size_inches(WIDE_INCHES, 1.3 + 0.28 * len(rows))
        figure.set_layout_engine("constrained", rect=(0, 0, PLOT_WIDTH, 1))
        _table(figure, axes, rows)
    values = [1.0]
    for y, row in enumerate(rows):
        best, xla = row.answer.best, row.answer.best_xla
        small = row.smallest.best if row.smallest else None
        values += _mark(axes, y, best if best is not xla else None, "tf.function", "graph")
        values += _mark(axes, y, small, "tf.function, smallest size", "graph", hollow=True)
        values += _mark(axes, y + 0.16, xla, "with XLA", "xla")
    low, high = min(values) / 1.3, max(values) * 1.3
    axes.axvline(1, color="black", linewidth=1)
    axes.axvspan(low, 1, color=style.RED, alpha=0.07, linewidth=0)
    axes.set_xlim(low, high)
    style.log_axis(axes.xaxis, "x")
    axes.set_xlabel("Speedup (shaded: slower than eager)")
    if narrow:
        style.title(figure, TITLE)
    else:
        figure.suptitle(TITLE, x=0.01, ha="left", weight="bold")
    style.legend_below(figure, columns=2 if narrow else 3)
    return figure


@style.styled
def size_chart(found: Fit) -> Figure:
    """Speedup against eager time per op, with the law over the range that long calls cover."""
    figure, axes = style.new_figure(4.2, narrow=False)
    limit = units.seconds(LONG_CALL * found.law.fixed_cost_s, 1)
    long = [point for point, _ in found.forecasts if found.is_long(point)]
    short = [point for point, _ in found.forecasts if not found.is_long(point)]
    for side, points, fill in ("over", long, style.BLUE), ("under", short, "white"):
        if points:
            places = [point.op_s for point in points], [point.speedup.value for point in points]
            axes.plot(*places, "o", ms=4, color=style.BLUE, mfc=fill, label=f"call {side} {limit}")
    op_s = np.geomspace(min(p.op_s for p in long), max(p.op_s for p in long))
    op_s = op_s[list(map(found.law.covers, op_s))]
    axes.plot(op_s, found.law.speedup(op_s), color=style.RED, label="the rule, for a long step")
    ends = (found.law.speedup(op_s) * found.error(0.9) ** power for power in (-1, 1))
    axes.fill_between(op_s, *ends, color=style.RED, alpha=0.1, lw=0, label="its error, 9 in 10")
    axes.axhline(1, color="black", linewidth=1)
    axes.loglog()
    style.log_axis(axes.xaxis, "seconds")
    style.log_axis(axes.yaxis, "x")
    low, high = axes.get_ylim()
    axes.axhspan(low, 1, color=style.RED, alpha=0.07, linewidth=0)
    axes.set(xlabel="Eager time per op", ylabel="Speedup (shaded: slower)", ylim=(low, high))
    style.title(figure, "A graph gains most on small ops")
    style.legend_below(figure, columns=4)
    return figure


def _table(figure: Figure, axes: Axes, rows: Sequence[Row]) -> None:
    """Writes the figures beside the plot. Every other row is shaded, to lead the eye across."""
    place = blended_transform_factory(figure.transFigure, axes.transData)
    for heading, x in COLUMNS.items():
        figure.text(x, -0.6, heading, transform=place, ha="right", va="bottom", weight="bold")
    for y, row in enumerate(rows):
        for x, text in zip(COLUMNS.values(), _figures(row.answer), strict=True):
            figure.text(x, y, text, transform=place, ha="right", va="center")
        if y % 2 == 0:
            band = Rectangle((0, y - 0.5), 1, 1, transform=place, color=style.BAND, lw=0, zorder=-1)
            figure.add_artist(band)
    axes.set_facecolor("none")
    axes.grid(visible=False, axis="y")


def _mark(
    axes: Axes, y: float, row: Summary | None, label: str, mode: str, hollow: bool = False
) -> list[float]:
    """Draws a speedup, and returns what the axis must reach."""
    if not (row and (speedup := row.fair_speedup)):
        return []
    look = style.mode_style(mode)
    axes.plot([speedup.low, speedup.high], [y, y], color=look["color"], linewidth=1.2)
    fill = "white" if hollow else look["color"]
    axes.plot(speedup.value, y, linestyle="", mfc=fill, ms=5.5, label=label, **look)
    return [speedup.value]


def _figures(answer: Answer) -> list[str]:
    """Word a row's figures. There is no room for intervals, so a rough time gets only one digit."""
    best = answer.best
    if not best:
        graphs = [row for row in answer.rows if row.arm.mode != "eager"]
        reason = units.speedup(graphs[0], answer.baseline)[0] if graphs else "eager only"
        return [reason, "", "", ""]
    times = best.trace, best.first_call
    return [
        units.times(best.fair_speedup) or "none",
        *(units.seconds(time, 1 if units.is_rough(time) else 2) for time in times),
        units.with_calls(units.break_even(best)) if best.fair_speedup else "",
    ]
