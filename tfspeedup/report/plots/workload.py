"""The plots on a workload's page."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tfspeedup.report.plots import style
from tfspeedup.stats.estimates import Estimate, estimate
from tfspeedup.stats.history import History
from tfspeedup.stats.summary import Summary, one_off_cost
from tfspeedup.stats.sweeps import Curve

PARTS = {
    "AutoGraph": style.SKY,
    "tracing": style.BLUE,
    "optimising or compiling": style.ORANGE,
    "running": style.GREY,
}


def _finish(figure: Figure) -> Figure:
    figure.legend(loc="outside right upper")
    return figure


def _band(axes: Axes, points: dict[int, Estimate], look: dict[str, Any]) -> None:
    places = list(points)
    axes.plot(places, [point.value for point in points.values()], **look)
    low, high = zip(*((point.low, point.high) for point in points.values()), strict=True)
    axes.fill_between(places, low, high, color=look["color"], alpha=0.15, linewidth=0)


def total_time_chart(summaries: Sequence[Summary]) -> Figure:
    figure, axes = style.new_figure()
    looks = style.line_styles(summary.arm for summary in summaries)
    latest = max([100, *(summary.break_even_calls or 0 for summary in summaries)])
    calls = np.geomspace(1, 30 * latest, 80)
    marks = []
    for summary in summaries:
        arm, steady = summary.arm, summary.steady
        assert steady
        once = one_off_cost(arm)
        axes.plot(calls, once + calls * steady.value, markevery=[], **looks[arm.form, arm.mode])
        if summary.break_even_calls and summary.speedup and summary.speedup.excludes(1):
            marks.append((summary.break_even_calls, once + summary.break_even_calls * steady.value))
    if marks:
        axes.plot(
            *np.transpose(marks), "o", color="black", fillstyle="none", ms=8, label="break-even"
        )
    style.log_axis(axes.xaxis, "")
    style.log_axis(axes.yaxis, "seconds")
    axes.set(xlabel="Number of calls", ylabel="Total time")
    return _finish(figure)


def first_call_chart(summaries: Sequence[Summary]) -> Figure:
    looks = style.line_styles(summary.arm for summary in summaries)
    figure, axes = style.row_figure([look["label"] for look in looks.values()])
    parts = [dataclasses.astuple(s.first_call_parts) for s in summaries if s.first_call_parts]
    left = np.zeros(len(parts))
    for (name, colour), seconds in zip(PARTS.items(), np.transpose(parts), strict=True):
        axes.barh(range(len(parts)), 1000 * seconds, left=left, color=colour, label=name)
        left = left + 1000 * seconds
    axes.set_xlabel("First call (ms)")
    axes.grid(axis="y", visible=False)
    figure.legend(loc="outside upper center", ncols=4, handlelength=1)
    return figure


def sweep_chart(curves: Sequence[Curve], size_name: str) -> Figure:
    figure, axes = style.new_figure()
    looks = style.line_styles(point.arm for curve in curves for point in curve.points.values())
    marks = []
    for curve in curves:
        times = {size: point.steady for size, point in curve.points.items() if point.steady}
        _band(axes, times, looks[curve.form, curve.mode])
        if crossover := curve.crossover:
            logs = np.log(list(times)), np.log([time.value for time in times.values()])
            marks.append((crossover.size, np.exp(np.interp(np.log(crossover.size), *logs))))
    if marks:
        axes.plot(
            *np.transpose(marks), "o", color="black", fillstyle="none", ms=8, label="crossover"
        )
    style.log_axis(axes.xaxis, "")
    style.log_axis(axes.yaxis, "seconds")
    axes.set_xticks(sorted({size for curve in curves for size in curve.points}))
    axes.set(xlabel=size_name, ylabel="Time per call, with 95% band")
    return _finish(figure)


def history_chart(history: History, metric: str, label: str) -> Figure:
    figure, axes = style.new_figure()
    arms = [(x, arm) for x, result in enumerate(history.values()) for arm in result.arms]
    for key, look in style.line_styles(arm for _, arm in arms).items():
        ours = [(x, arm) for x, arm in arms if (arm.form, arm.mode) == key and arm.status == "ok"]
        if points := {x: value for x, arm in ours if (value := estimate(arm, metric))}:
            _band(axes, points, look)
    style.log_axis(axes.yaxis, "seconds")
    axes.set_xticks(range(len(history)), map(style.shortened, history), rotation=45, ha="right")
    axes.set(xlabel="TensorFlow release", ylabel=f"{label}, with 95% band")
    return _finish(figure)
