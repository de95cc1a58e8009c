"""Writes the pages of one view, and lists the plots that they need."""

import functools
import itertools
import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup
from matplotlib.figure import Figure
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from tfspeedup.files import slug
from tfspeedup.records import case_title
from tfspeedup.report import comparison_text
from tfspeedup.report.plots import changes, overview, workload
from tfspeedup.report.plots.style import save_figure
from tfspeedup.report.site import wording
from tfspeedup.report.site.downloads import write_downloads
from tfspeedup.report.site.notices import notices
from tfspeedup.report.terminal import printable
from tfspeedup.stats import units
from tfspeedup.stats.history import Step, judged, steps
from tfspeedup.stats.summary import Summary
from tfspeedup.stats.views import Subject, View

TEMPLATES = Path(__file__).parent / "templates"
MAX_CHART_ROWS = 200


@dataclass(frozen=True)
class Plot:
    stem: Path
    chart: Callable[..., Figure]
    arguments: tuple[Any, ...]

    def draw(self) -> None:
        paths = [self.stem.with_name(f"{self.stem.name}.{suffix}") for suffix in ("png", "svg")]
        save_figure(self.chart(*self.arguments), *paths)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        units=units, wording=wording, comparison=comparison_text, title=case_title
    )
    environment.filters.update(slug=slug, printable=printable, python=_highlighted)
    return environment


@functools.cache
def _highlighted(source: str) -> Markup:
    return Markup(highlight(source, PythonLexer(), HtmlFormatter()))


def folder_of(view: View, views: Sequence[View]) -> str:
    """The first view has the top of the site."""
    return "" if view is views[0] else f"machines/{slug(f'{view.machine}-{view.device}')}/"


class Pages:
    def __init__(self, view: View, views: Sequence[View], site: Path, has_explorer: bool) -> None:
        self._view, self._views, self._site = view, views, site
        self._has_explorer = has_explorer
        self._folder = site / folder_of(view, views)
        self._plots: list[Plot] = []

    def write(self) -> list[Plot]:
        self._overview()
        self._page("guide.html", "guide.html")
        self._regressions()
        for subject in self._view.subjects:
            self._workload(subject)
        write_downloads(self._view, self._folder)
        if self._view is self._views[0]:
            self._machines()
            self._page("notices.html", "notices.html", notices=notices())
            shutil.copy(TEMPLATES / "site.css", self._site)
            (self._site / "code.css").write_text(HtmlFormatter().get_style_defs(".highlight"))
        return self._plots

    def _page(self, template: str, name: str, **values: Any) -> None:
        path = self._folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        root, home = (
            Path(os.path.relpath(f, path.parent)).as_posix() for f in (self._site, self._folder)
        )
        text = (
            _environment()
            .get_template(template)
            .render(
                view=self._view, root=root, home=home, has_explorer=self._has_explorer, **values
            )
        )
        path.write_text(text, encoding="utf-8")

    def _plot(self, name: str, chart: Callable[..., Figure], *arguments: Any) -> str:
        self._plots.append(Plot(self._folder / name, chart, arguments))
        return name

    def _overview(self) -> None:
        view = self._view
        rows = [
            (subject, self._row_label(subject, form), summaries)
            for subject in view.subjects
            for form in subject.record.forms
            if (summaries := _comparable_with_eager(subject, form))
        ]
        title = f"TensorFlow {view.newest} on {view.machine} ({view.device.upper()})"
        charted = [row for row in rows if not row[0].headline.outdated][:MAX_CHART_ROWS]
        self._plot("speedup", overview.speedup_chart, {row[1]: row[2] for row in charted}, title)
        headline = {
            label: s for subject, label, s in charted if subject.workload and subject.workload.quick
        }
        if headline:
            self._plot("headline", overview.speedup_chart, headline, title)
        setups = [subject.headline for subject in view.subjects if view.is_current(subject)]
        self._page("overview.html", "index.html", rows=rows, setups=setups or view.results)

    def _row_label(self, subject: Subject, form: str | None) -> str:
        label = ", ".join(filter(None, [subject.headline.name, form]))
        if subject.headline.outdated:
            return f"{label} (outdated)"
        current = self._view.is_current(subject)
        return label if current else f"{label} ({subject.headline.release})"

    def _workload(self, subject: Subject) -> None:
        stem = f"workloads/{slug(subject.headline.name)}"
        timed = [s for s in subject.summaries if s.arm.status == "ok" and s.steady]
        traced = [summary for summary in timed if summary.trace]
        plots = {}
        if timed:
            plots["total"] = self._plot(f"{stem}-total", workload.total_time_chart, timed)
        if traced:
            plots["first"] = self._plot(f"{stem}-first-call", workload.first_call_chart, traced)
        if subject.curves:
            size = next(iter(subject.record.params))
            plots["sweep"] = self._plot(f"{stem}-sweep", workload.sweep_chart, subject.curves, size)
        if timed and len(subject.history) > 1:
            for metric, label in (("steady_s", "Time per call"), ("first_call_s", "First call")):
                arguments = subject.history, metric, label
                plots[metric] = self._plot(f"{stem}-{metric}", workload.history_chart, *arguments)
        self._page("workload.html", f"{stem}.html", subject=subject, plots=plots)

    def _regressions(self) -> None:
        histories = [s.history for s in self._view.subjects if not s.headline.outdated]
        releases = [r for r in self._view.releases if any(r in h for h in histories)]
        by_pair = {
            pair: [step for history in histories for step in steps(history, *pair)]
            for pair in itertools.combinations(releases, 2)
        }
        by_pair = {pair: found for pair, found in by_pair.items() if found}
        for (old, new), found in by_pair.items():
            name = f"releases/{slug(f'{old} {new}')}.html"
            self._page("releases.html", name, old=old, new=new, steps=judged(found))
        # Each case's own neighbours and ends, since cases may cover different releases.
        neighbours = [s for h in histories for p in itertools.pairwise(h) for s in steps(h, *p)]
        ends = [s for h in histories if len(h) > 2 for s in steps(h, next(iter(h)), list(h)[-1])]
        neighbours = judged(neighbours)
        rows: dict[str, dict[str, Step]] = {}
        order = {subject.headline.name: i for i, subject in enumerate(self._view.subjects)}
        for step in sorted(neighbours, key=lambda s: (order[s.new.name], s.arm.mode)):
            record = step.new.record
            if step.metric == "steady_s" and step.arm.form == record.forms[0]:
                label = f"{step.new.name}, {step.arm.mode}"
                rows.setdefault(label, {})[step.new.release] = step
        self._page(
            "regressions.html",
            "regressions.html",
            heatmap=rows and self._plot("heatmap", changes.heatmap, rows, releases[1:]),
            changes=[step for step in neighbours if step.confirmed],
            drift=[step for step in judged(ends) if step.confirmed],
            releases=releases,
            pairs=by_pair,
        )

    def _machines(self) -> None:
        machines = dict.fromkeys(view.machine for view in self._views)
        views = {(view.machine, view.device): view for view in self._views}
        columns = [(m, d, views.get((m, d))) for m in machines for d in ("cpu", "gpu")]
        cells: dict[str, dict[tuple[str, str], Subject]] = {}
        for key, view in views.items():
            for subject in view.subjects:
                if not (subject.summary("eager") and subject.summary("graph")):
                    continue
                name = case_title(subject.headline.name, subject.record.params)
                cells.setdefault(name, {})[key] = subject
        self._page(
            "machines.html",
            "machines.html",
            columns=columns,
            cells=cells,
            folder_of=lambda view: folder_of(view, self._views),
        )


def _comparable_with_eager(subject: Subject, form: str | None) -> list[Summary]:
    ours = [summary for summary in subject.summaries if summary.arm.form == form]
    others = [summary for summary in ours if summary.arm.mode != "eager"]
    return others if len(others) < len(ours) else []
