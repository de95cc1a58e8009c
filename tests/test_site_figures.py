"""The pages, the downloads and the explorer give one figure for each fact.

The records are a pinned history, and a later run of the newest release on a day three times slower.
"""

import csv
import json
import re

import pytest
from site_pages import Page, pages_of
from site_records import RELEASES, eager_doubles
from support import synthetic_record

from tfspeedup import units
from tfspeedup.features.site.contents import read_contents
from tfspeedup.features.site.figures import Figures
from tfspeedup.features.site.pages import upgrade_page
from tfspeedup.records.hardware import Layout


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    unpinned = Layout(pinned=False, caller_cores=[0, 1], pool_cores=[0, 1])
    later = {"seconds": lambda *arm: 3 * eager_doubles(*arm), "layout": unpinned, "seed": 1}
    records = [
        synthetic_record(name, noise=0.03, **fields)
        for name in ("bool_flag", "conditional")
        for fields in ({"releases": RELEASES, "seconds": eager_doubles}, later)
    ]
    return pages_of(tmp_path_factory.mktemp("figures"), *records)


def rows_of(file):
    with file.open(encoding="utf-8-sig") as opened:
        return list(csv.DictReader(opened))


def label(row):
    return ", ".join(filter(None, [row["form"], row["mode"]]))


def test_a_workloads_page_has_the_times_of_the_csv_and_names_their_run(site):
    rows = [row for row in rows_of(site / "results.csv") if row["on_workload_page"] == "True"]
    assert len(rows) == 7
    for row in rows:
        text = Page(site / "workloads" / f"{row['name']}.html").text
        time = units.seconds(float(row["steady_s"]))
        assert re.search(rf"{label(row)} # [^#]* {time} ±", text), (row, text)
        assert f"From the run {row['run']} (unpinned" in text


def test_a_workloads_page_has_no_time_from_another_run(site):
    text = Page(site / "workloads" / "bool_flag.html").text
    assert not re.search(r"\d .s\b", text[text.index("Across releases") : text.index("Counts and")])


def test_every_change_is_the_same_on_its_page_and_in_both_csvs(site):
    times = {
        (row["run"], row["name"], label(row), row["release"]): row
        for row in rows_of(site / "results.csv")
    }
    changes = rows_of(site / "changes.csv")
    assert {row["verdict"] for row in changes} >= {"slower", "unsure"}
    for row in changes:
        old, new = (times[row["run"], row["name"], label(row), row[s]] for s in ("old", "new"))
        metric, ratio = row["metric"], float(row["ratio"])
        assert old[metric] == row["old_s"]
        assert float(new[metric]) / float(old[metric]) == pytest.approx(ratio, rel=0.03)
        figure = re.escape(units.number(ratio, 3 if ratio >= 1 else 2))
        rest = f"{units.METRIC_NAMES[metric]} {units.seconds(float(row['old_s']))}"
        text = Page(site / upgrade_page(row["old"], row["new"])).text
        assert re.search(rf"{row['name']} {label(row)} (# |Chart )?{figure}x \S+ {rest}", text), row


def test_every_point_of_the_explorer_is_in_the_csv(site):
    names = "steady_s", "first_call_s", "trace_s"
    known = {float(row[n]) for row in rows_of(site / "results.csv") for n in names if row[n]}
    graphs = [json.loads(path.read_text()) for path in site.glob("asv/graphs/**/*.json")]
    points = {point["v"] for graph in graphs for _, point in graph}
    assert points and points <= known


def test_the_heat_map_has_every_confirmed_change(site):
    (view,) = read_contents(site.parent / "results").views
    plots = []
    Figures(view, site, plots.append).heatmap()
    drawn = [step for row in plots[0].arguments[0].values() for step in row.values()]
    confirmed = {id(step) for step in view.neighbour_steps if step.confirmed}
    assert len(confirmed) == 6 and confirmed <= set(map(id, drawn))


def test_a_heat_map_with_too_many_rows_says_what_it_kept(site, monkeypatch):
    monkeypatch.setattr("tfspeedup.features.site.figures.MAX_CHART_ROWS", 1)
    (view,) = read_contents(site.parent / "results").views
    plots = []
    Figures(view, site, plots.append).heatmap()
    rows, _, title = plots[0].arguments
    worst = max(view.neighbour_steps, key=lambda step: step.ratio.value)
    assert [worst in row.values() for row in rows.values()] == [True]
    assert title.startswith("The 1 timings that changed most, of ")


def test_no_place_in_a_table_is_empty(site):
    for page in site.rglob("*.html"):
        assert not re.search(r"<td[^>]*>\s*</td>", page.read_text()), page
