"""Which figures the pages of a view need. Other processes draw them."""

import heapq
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from tfspeedup import units
from tfspeedup.features.site import overview_plots as overview
from tfspeedup.features.site import workload_plots as workload
from tfspeedup.features.site.views import SubjectView, View
from tfspeedup.files import slug
from tfspeedup.output import change_plots as changes
from tfspeedup.output import provenance
from tfspeedup.output.plot_style import save_figure
from tfspeedup.stats.current import Result
from tfspeedup.stats.history import Step
from tfspeedup.stats.law_fit import Fit

MAX_CHART_ROWS = 200
ELSEWHERE = " †"


@dataclass(frozen=True)
class Plot:
    stem: Path
    chart: Callable[..., Figure]
    arguments: tuple[Any, ...]
    stamp: str
    has_png: bool

    @property
    def paths(self) -> list[Path]:
        """The files to write. The many small figures get no PNG, which would cost a third more."""
        suffixes = ["svg", "png"] if self.has_png else ["svg"]
        return [self.stem.with_name(f"{self.stem.name}.{suffix}") for suffix in suffixes]

    def draw(self) -> None:
        save_figure(self.chart(*self.arguments), *self.paths, stamp=self.stamp)


OnPlot = Callable[[Plot], None]


def _age(result: Result) -> str:
    return " (older code)" if result.outdated else ""


def _largest_change(row: dict[str, Step]) -> float:
    sizes = (abs(math.log(step.ratio.value)) for step in row.values() if step.confirmed)
    return max(sizes, default=0)


class Figures:
    """Orders the plots of one view. A method returns the names by which pages link to them."""

    def __init__(self, view: View, folder: Path, on_plot: OnPlot) -> None:
        self._view, self._folder, self._on_plot = view, folder, on_plot

    def overview(self, featured: Sequence[SubjectView], every: Sequence[SubjectView]) -> None:
        self._speedups("speedup", featured)
        self._speedups("speedup-narrow", featured, narrow=True)
        if self._view.real_models:
            self._speedups("all-workloads", every)

    def by_size(self, found: Fit) -> None:
        results = [result for subject in self._view.current for result in subject.sizes]
        self._add("by-size", results, overview.size_chart, found)

    def workload(self, subject: SubjectView) -> dict[str, str]:
        names = {}

        def add(
            key: str, results: Sequence[Result], chart: Callable[..., Figure], *rest: Any
        ) -> None:
            names[key] = self._add(f"workloads/{slug(subject.name)}-{key}", results, chart, *rest)

        headline = subject.headline
        timed = [row for row in subject.answer.rows if row.arm.status == "ok" and row.steady]
        traced = [row for row in timed if row.trace]
        mark = " (outdated)" if headline.outdated else ""
        if timed:
            add("total", [headline], workload.total_time_chart, headline.title + mark, timed)
        if traced:
            add("first-call", [headline], workload.first_call_chart, headline.title + mark, traced)
        if subject.curves:
            size = next(iter(subject.record.params))
            by_size = {r.record.params[size]: r.answer.rows for r in subject.sizes}
            title, chart = subject.name + mark, workload.sweep_chart
            add("sweep", subject.sizes, chart, title, by_size, "steady_s", size)
            if traced:
                add("sweep-tracing", subject.sizes, chart, title, by_size, "trace_s", size)
        steps = self._view.steps_since_first_release(subject)
        for metric in ("steady_s", "first_call_s"):
            if own := [step for step in steps if step.metric == metric]:
                lines = [
                    workload.ChartedStep(s.arm, s.old.release, s.new.release, s.ratio) for s in own
                ]
                results = [result for step in own for result in (step.old, step.new)]
                title = own[0].new.title + _age(own[0].new)
                add(metric, results, workload.history_chart, title, lines, metric)
        return names

    def heatmap(self) -> str | None:
        order = {subject.name: rank for rank, subject in enumerate(self._view.subjects)}
        changed = self._view.confirmed_neighbour_steps
        steps = [step for step in self._view.neighbour_steps if step.timing in changed]
        rows: dict[str, dict[str, Step]] = {}
        for step in sorted(steps, key=lambda s: (order[s.new.name], s.new.title, s.rows[1].label)):
            what = f"{step.rows[1].label}, {units.METRIC_NAMES[step.metric]}"
            rows.setdefault(f"{step.new.title}, {what}{_age(step.new)}", {})[step.new.release] = (
                step
            )
        if not rows:
            return None
        kept = heapq.nlargest(MAX_CHART_ROWS, rows, key=lambda name: _largest_change(rows[name]))
        title = f"The {len(kept)} timings that changed most, of {len(rows)}"
        title = title if len(kept) < len(rows) else "Every timing with a confirmed change"
        rows = {name: row for name, row in rows.items() if name in kept}
        releases = [r for r in self._view.releases if any(r in row for row in rows.values())]
        results = [result for step in steps for result in (step.old, step.new)]
        return self._add("heatmap", results, changes.heatmap, rows, releases, title)

    def _speedups(self, name: str, subjects: Sequence[SubjectView], narrow: bool = False) -> None:
        rows = [
            overview.Row(
                self._label(s.headline), s.answer, s.smallest.answer if s.smallest else None
            )
            for s in subjects[:MAX_CHART_ROWS]
        ]
        results = [subject.headline for subject in subjects]
        self._add(name, results, overview.speedup_chart, rows, narrow)

    def _label(self, result: Result) -> str:
        release = "" if result.release == self._view.newest else f" on {result.release}"
        outdated = ", outdated" if result.outdated else ""
        over = ", over its default" if result.answer.is_over_default else ""
        other = "" if result.machine == self._view.machine else ELSEWHERE
        return result.title.replace("(", " (") + release + outdated + over + other

    def _add(
        self, name: str, results: Sequence[Result], chart: Callable[..., Figure], *arguments: Any
    ) -> str:
        stamp, has_png = provenance.stamp(results), "/" not in name
        if others := {result.machine for result in results} - {self._view.machine}:
            stamp += f"{ELSEWHERE} On another machine: {', '.join(sorted(others))}."
        self._on_plot(Plot(self._folder / name, chart, arguments, stamp, has_png))
        return name
