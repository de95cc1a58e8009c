"""Speedup over eager, for many workloads at once."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from tfspeedup.report.plots import style
from tfspeedup.stats.summary import Summary

OFFSETS = {"graph": -0.17, "xla": 0.17}


def speedup_chart(rows: Mapping[str, Sequence[Summary]], title: str) -> Figure:
    figure, axes = style.row_figure(list(rows))
    legend = {}
    for row, summaries in enumerate(rows.values()):
        for summary in summaries:
            if speedup := summary.speedup:
                mode = summary.arm.mode
                look = style.mode_style(mode)
                y = row + OFFSETS.get(mode, 0) * (len(summaries) > 1)
                axes.plot([speedup.low, speedup.high], [y, y], color=look["color"], linewidth=1.4)
                fill = "white" if summary.inflated else look["color"]
                (point,) = axes.plot(speedup.value, y, linestyle="", markerfacecolor=fill, **look)
                legend[f"{mode}, inflated baseline" if summary.inflated else mode] = point
    axes.axvline(1, color="black", linewidth=1)
    values = [s.speedup.value for summaries in rows.values() for s in summaries if s.speedup]
    low, high = min([1, *values]) / 2, max([1, *values]) * 2
    axes.axvspan(low, 1, color=style.RED, alpha=0.07, linewidth=0)
    axes.set_xlim(low, high)
    style.log_axis(axes.xaxis, "x")
    axes.tick_params(axis="x", labeltop=len(rows) > 25)
    axes.set_xlabel("Speedup over eager, with 95% interval (shaded: slower)")
    figure.suptitle(title, fontsize=10)
    names = sorted(legend, key=lambda name: ("inflated" in name, name not in OFFSETS, name))
    if names:
        figure.legend(
            [legend[n] for n in names], names, loc="outside lower center", ncols=4, handlelength=1
        )
        figure.set_figheight(figure.get_figheight() + 0.4)
    return figure
