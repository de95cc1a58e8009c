"""Writes the pages of one view, and lists the plots that they need."""

import functools
import os
import re
import shutil
import statistics
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup
from pygments.formatters import HtmlFormatter

from tfspeedup import units
from tfspeedup.diagnose.words import counted
from tfspeedup.features.site import (
    commands,
    explorer,
    listings,
    recommendations,
    rules_of_thumb,
    standalone,
    stored_causes,
    upgrade_advice,
    upgrade_wording,
    ways,
    wording,
)
from tfspeedup.features.site.contents import Contents
from tfspeedup.features.site.downloads import write_downloads
from tfspeedup.features.site.figures import Figures, OnPlot
from tfspeedup.features.site.gain_parts import gain_parts
from tfspeedup.features.site.law_chart import LawChart
from tfspeedup.features.site.notices import notices
from tfspeedup.features.site.search_words import search_words
from tfspeedup.features.site.views import View
from tfspeedup.files import slug, write_file
from tfspeedup.output import config_table, provenance, row_text, sweep_text
from tfspeedup.output.comparison_text import counts_text, versions_text
from tfspeedup.output.pages import SHARED, templates_in
from tfspeedup.stats.answers import answer_for
from tfspeedup.stats.current import Result
from tfspeedup.stats.law import QUICKEST_OP_S
from tfspeedup.stats.law_fit import LONG_CALL

TEMPLATES = Path(__file__).parent / "templates"
ASSETS = (TEMPLATES / "site.css", TEMPLATES / "site.js", SHARED / "story.css", SHARED / "story.js")
MISTAKES_SHOWN = 5


@functools.cache
def _environment() -> jinja2.Environment:
    environment = templates_in(TEMPLATES)
    environment.globals.update(
        units=units,
        counted=counted,
        wording=wording,
        ways=ways,
        recommendations=recommendations,
        stored_causes=stored_causes,
        upgrade_advice=upgrade_advice,
        upgrading=upgrade_wording,
        commands=commands,
        provenance=provenance,
        counts_text=counts_text,
        versions_text=versions_text,
        row_text=row_text,
        sweep_text=sweep_text,
        upgrade_page=upgrade_page,
        standalone=standalone,
        explorer=explorer,
        config_table=config_table,
        answer_for=answer_for,
        long_call=LONG_CALL,
        quickest_op_s=QUICKEST_OP_S,
    )
    environment.filters.update(
        slug=slug,
        python=listings.highlighted,
        small_interval=_small_interval,
        because=_because,
        gain_parts=gain_parts,
        median=statistics.median,
    )
    return environment


def _small_interval(cell: object) -> object:
    """Sets the interval that ends a figure in small type, where it can wrap below the figure."""
    found = re.fullmatch(r"(.+) \(([\d.,]+-[\d.,]+)\)", cell) if type(cell) is str else None
    return Markup("{} <small>{}</small>").format(*found.groups()) if found else cell


def _because(figure: object, reason: str) -> object:
    """Gives the reason in place of a figure that is missing."""
    return Markup("<small>{}</small>").format(reason) if figure in ("", None) else figure


def upgrade_page(old: str, new: str) -> str:
    return f"releases/{slug(f'{old} {new}')}.html"


def _workload_page(name: str) -> str:
    return f"workloads/{slug(name)}.html"


def _counterpart(page: str, other: View) -> str:
    """The same page of another view, or the front page of a view that lacks it."""
    if "/" not in page:  # Every view has the pages at its top.
        return page
    pages = [*map(_workload_page, other.by_name), *(upgrade_page(*p) for p in other.upgrades)]
    return page if page in pages else "index.html"


class Pages:
    def __init__(
        self, view: View, contents: Contents, site: Path, has_explorer: bool, on_plot: OnPlot
    ) -> None:
        self._view, self._contents, self._site = view, contents, site
        self._has_explorer = has_explorer
        self._folder = site / contents.folder_of(view)
        self._figures = Figures(view, self._folder, on_plot)

    def write(self) -> None:
        """Write the pages, first those with figures, which are drawn while the rest is written."""
        view = self._view
        self._overview()
        self._page(
            "about.html", results=[subject.headline for subject in view.current or view.subjects]
        )
        self._page("regressions.html", heatmap=self._figures.heatmap())
        words, pairs = {}, {}
        for subject in view.subjects:
            shown, rest = listings.listings(subject)
            pairs[subject.name] = shown
            words[subject.name] = search_words(subject, [*shown, *rest])
            self._page(
                "workload.html",
                _workload_page(subject.name),
                subject=subject,
                plots=self._figures.workload(subject),
                listings=shown,
                other_listings=rest,
                steps=[
                    s for s in view.neighbour_steps if s.confirmed and s.new.name == subject.name
                ],
            )
        for pair, upgrade in view.upgrades.items():
            self._page("releases.html", upgrade_page(*pair), upgrade=upgrade)
        self._cause_pages()
        self._page("configs.html")
        for name, text in standalone.scripts(view):
            write_file(self._folder / name, text)
        self._page("guide.html", pairs=pairs)
        measured = [subject.workload for subject in view.subjects]
        unmeasured = [w for w in self._contents.workloads if w not in measured]
        self._page("workloads.html", unmeasured=unmeasured, words=words)
        write_downloads(view, self._contents.causes(view.is_published), self._folder)
        if view is self._contents.views[0]:
            self._shared()

    def _page(self, template: str, name: str | None = None, **values: Any) -> None:
        path = self._folder / (name or template)
        path.parent.mkdir(parents=True, exist_ok=True)
        root, home = (
            Path(os.path.relpath(f, path.parent)).as_posix() for f in (self._site, self._folder)
        )
        common = {"view": self._view, "root": root, "home": home, "page": template}
        values["counterpart"] = functools.partial(_counterpart, name or template)
        values["contents"] = self._contents
        page = _environment().get_template(template)
        path.write_text(page.render(has_explorer=self._has_explorer, **common, **values), "utf-8")

    def _cause_pages(self) -> None:
        steps = [
            s for upgrade in self._view.upgrades.values() for s in upgrade.steps if s.confirmed
        ]
        stores = self._contents.published_causes, self._contents.own_causes
        found = (store.of(step) for store in stores for step in steps)
        for page, cause in {cause.page: cause for cause in found if cause}.items():
            self._page("cause.html", page, cause=cause, story=cause.story)

    def _overview(self) -> None:
        featured = self._contents.featured(self._view)
        every = [self._contents.at_largest(self._view, subject) for subject in self._view.current]
        self._figures.overview(featured, every)
        if law := rules_of_thumb.law_of(self._view):
            self._figures.by_size(law)
        rules = rules_of_thumb.rules(self._view, every)
        worst = [
            (subject, costly[0])
            for subject in self._view.current
            if subject.is_built_in
            if (costly := [a for a in subject.alternatives if a.decisive and a.decisive[1].low > 1])
        ]
        worst.sort(key=lambda pair: pair[1].weight, reverse=True)
        advice = {
            "featured": featured,
            "rules": rules,
            "law": law,
            "exceptions": list(rules_of_thumb.exceptions(law)),
        }
        self._page(
            "overview.html",
            "index.html",
            mistakes=worst[:MISTAKES_SHOWN],
            chart=law and LawChart(law),
            **advice,
        )

    def _shared(self) -> None:
        """Writes the pages and assets that all views share."""
        cases: dict[str, dict[int, Result]] = {}
        for column, view in enumerate(self._contents.views):
            for result in (result for subject in view.subjects for result in subject.sizes):
                if any(arm.mode != "eager" for arm in result.arms):
                    cases.setdefault(result.title, {})[column] = result
        cases = dict(sorted(cases.items(), key=lambda case: -len(case[1])))
        folders = [(view, self._contents.folder_of(view)) for view in self._contents.views]
        self._page("machines.html", folders=folders, cases=cases)
        self._page("notices.html", notices=notices())
        for asset in ASSETS:
            shutil.copyfile(asset, self._site / asset.name)
        (self._site / "code.css").write_text(HtmlFormatter().get_style_defs(".highlight"))
