"""Plots of what changed between installs."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from tfspeedup import units
from tfspeedup.output import plot_style as style
from tfspeedup.output.comparison_text import cell_name, install_name
from tfspeedup.stats.changes import Comparison
from tfspeedup.stats.history import Step

VERDICT_LOOKS = {
    "slower": (style.RED, ">"),
    "faster": (style.BLUE, "<"),
    "unsure": (style.ORANGE, "D"),
    "same": (style.GREY, "o"),
}
MAX_ROWS = 120
HEAT_MAP_LETTERS = 70
FULL_COLOUR_AT = 2.0


@style.styled
def ratio_chart(comparison: Comparison) -> Figure:
    changes = comparison.changes[:MAX_ROWS]
    figure, axes = style.row_figure(
        [f"{cell_name(c.record, c.new)}, {units.METRIC_NAMES[c.metric]}" for c in changes]
    )
    legend = {}
    for row, change in enumerate(changes):
        colour, marker = VERDICT_LOOKS[change.verdict]
        axes.plot([change.ratio.low, change.ratio.high], [row, row], color=colour)
        (legend[change.verdict],) = axes.plot(change.ratio.value, row, marker, color=colour)
    axes.axvline(1, color="black", linewidth=1)
    style.log_axis(axes.xaxis, "x")
    axes.set_xlabel("New time over old, with 95% interval")
    names = [style.shortened(install_name(i)) for i in (comparison.old, comparison.new)]
    count = len(comparison.changes)
    cut = f" (worst {MAX_ROWS} of {count})" if count > MAX_ROWS else ""
    figure.suptitle(f"{names[0]} to {names[1]}{cut}", fontsize=10)
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=4, handlelength=1)
    figure.set_figheight(figure.get_figheight() + 0.4)
    return figure


@style.styled
def heatmap(rows: Mapping[str, Mapping[str, Step]], releases: Sequence[str], title: str) -> Figure:
    """Draw each timing's step from the release before. Only confirmed ones get a colour."""
    figure, axes = style.row_figure(list(rows))
    axes.set_yticks(range(len(rows)), [style.shortened(label, HEAT_MAP_LETTERS) for label in rows])
    figure.set_figwidth(0.07 * HEAT_MAP_LETTERS + 0.5 * max(len(releases), 6))
    ratios = np.full((len(rows), len(releases)), np.nan)
    for y, steps in enumerate(rows.values()):
        for release, step in steps.items():
            x = releases.index(release)
            ratios[y, x] = step.ratio.value if step.confirmed else 1
            if step.confirmed:
                ink = "white" if abs(np.log(step.ratio.value)) > 0.4 else "black"
                text = units.times(step.ratio)
                axes.text(x, y, text, ha="center", va="center", fontsize=7, color=ink)
    scale = LogNorm(1 / FULL_COLOUR_AT, FULL_COLOUR_AT)
    edges = np.arange(len(releases) + 1) - 0.5, np.arange(len(rows) + 1) - 0.5
    mesh = axes.pcolormesh(*edges, ratios, cmap="RdBu_r", norm=scale)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_facecolor("#CCCCCC")
    axes.grid(visible=False)
    axes.set_xticks(range(len(releases)), map(style.shortened, releases), rotation=45, ha="left")
    axes.xaxis.tick_top()
    bar = figure.colorbar(mesh, location="bottom", extend="both", aspect=40, pad=0.01)
    bar.set_ticks([0.5, 0.7, 1, 1.4, 2], labels=["0.5x", "0.7x", "1x", "1.4x", "2x"])
    bar.minorticks_off()
    bar.set_label("Time over that of the release before (white: not confirmed; grey: not paired)")
    style.title(figure, title)
    figure.set_figheight(figure.get_figheight() + 0.8)
    return figure
