"""Published results, a user's runs and other hardware of one name are never pooled."""

import csv
import json
import shutil
from pathlib import Path

import pytest
from site_pages import Page, pages_of
from site_records import RELEASES, explained, history
from support import cli, store, synthetic_record

from tfspeedup import paths
from tfspeedup.asv.export import export_to_asv
from tfspeedup.asv.naming import filed_machine
from tfspeedup.features.site.contents import read_contents
from tfspeedup.features.site.pages import upgrade_page
from tfspeedup.features.site.views import views
from tfspeedup.records.store import read_published
from tfspeedup.subjects.catalogue import workloads

OWN = "machines/bench-cpu"


def gaining(speedup, workload="bool_flag", hardware=None, card=None, **fields):
    def seconds(release, form, mode):
        return 1.0 if mode == "eager" else 1 / speedup

    record = synthetic_record(workload, seconds=seconds, noise=0, **fields)
    record.machine = record.machine.model_copy(update=hardware or {})
    if card:
        record.device, record.installs[0].gpus = "gpu", [card]
    return record


def speedups(*records):
    return {
        (view.machine, view.device): round(view.subjects[0].answer.best.speedup.value, 2)
        for view in views(records, workloads())
    }


def exported_times(folder):
    """By asv's machine, the distinct times per call."""
    return {
        path.parent.name: {
            round(value, 3)
            for name, row in json.loads(path.read_text())["results"].items()
            if name.endswith("steady_state")
            for value in row[0]
            if value and value == value
        }
        for path in folder.glob("*/2.*.json")
    }


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The user has the published machine's name and hardware, and newer and more results."""
    folder = tmp_path_factory.mktemp("both")
    store(folder / "results" / "published", gaining(4), gaining(3, "early_exit"))
    own = [gaining(2, name, seed=1) for name in ("bool_flag", "bert_inference", "conditional")]
    return pages_of(folder, *own)


def test_a_run_on_the_published_hardware_replaces_no_published_figure(site):
    published, own = (Page(top / "workloads" / "bool_flag.html") for top in (site, site / OWN))
    assert "Published results on bench, CPU" in published.text
    assert "Your runs on bench, CPU" in own.text
    assert "4.00x" in published.text and "2.00x" not in published.text
    assert "2.00x" in own.text and "4.00x" not in own.text
    side_by_side = Page(site / "machines.html").text
    assert "bench, CPU (published) bench, CPU (your runs) bool_flag 4.00x" in side_by_side


def test_each_page_leads_to_the_other_set(site):
    assert f"./{OWN}/index.html" in Page(site / "index.html").targets
    assert f"../{OWN}/workloads/bool_flag.html" in Page(site / "workloads/bool_flag.html").targets
    assert f"../{OWN}/index.html" in Page(site / "workloads/early_exit.html").targets
    assert "../../index.html" in Page(site / OWN / "index.html").targets
    for path in set(site.rglob("*.html")) - {site / "asv" / "index.html"}:
        for target in set(Page(path).targets) - {"data:,"}:
            assert (path.parent / target.partition("#")[0]).exists(), (path, target)


def test_downloads_and_the_explorer_say_which_set_they_hold(site):
    for top, is_published in ((site, True), (site / OWN, False)):
        with (top / "results.csv").open(encoding="utf-8-sig") as file:
            assert {row["published"] for row in csv.DictReader(file)} == {str(is_published)}
    index = json.loads((site / "asv" / "index.json").read_text())
    assert index["params"]["machine"] == ["published-bench", "bench"]


def test_asv_gets_both_sets_as_two_machines(site):
    results = site.parent / "results"
    cli("export", "--results", results)
    found = exported_times(results / "asv")
    assert found == {"published-bench": {1, 0.25, 0.333}, "bench": {1, 0.5}}


def test_a_users_explanation_is_shown_beside_the_published_cause(tmp_path):
    store(tmp_path / "results" / "published", history(), explained())
    mine = explained()
    mine.measured_at = mine.measured_at.replace(year=2027)
    mine.arm("2.22.0", None, "eager").explanations[0].causes[0].function = "mine"
    site = pages_of(tmp_path, mine)
    text = Page(site / "regressions.html").text
    assert "Cause: <slow_dispatch>" in text and "Cause, from your run: mine" in text
    changes = json.loads((site / "results.json").read_text())["changes"]
    assert [c["cause"].split(",")[0] for c in changes if "cause" in c] == ["<slow_dispatch>"] * 2


@pytest.mark.parametrize("other", [{"cpu": "Another"}, {"cores": 4}, {"threads_per_core": 2}])
def test_other_hardware_under_one_name_is_another_machine(tmp_path, other):
    first, second = gaining(4), gaining(2, hardware=other, seed=1)
    names = [f"bench-{record.machine.fingerprint}" for record in (first, second)]
    assert speedups(first, second) == {(names[0], "cpu"): 4, (names[1], "cpu"): 2}
    for records in ([first], [second], [second, first]):
        export_to_asv(records, tmp_path)
    assert exported_times(tmp_path) == {"bench": {1, 0.25}, names[1]: {1, 0.5}}
    assert [filed_machine(r.machine, tmp_path).name for r in (first, second)] == ["bench", names[1]]


def test_more_memory_is_the_same_machine():
    later = gaining(2, hardware={"memory_bytes": 2**36}, seed=1)
    assert speedups(gaining(4), later) == {("bench", "cpu"): 2}


def test_two_cards_beside_one_processor_are_not_pooled(tmp_path):
    records = gaining(8), gaining(4, card="a"), gaining(2, "early_exit", card="b", seed=1)
    assert speedups(*records) == {("bench", "cpu"): 8, ("bench-a", "gpu"): 4, ("bench-b", "gpu"): 2}
    export_to_asv(records, tmp_path)
    assert exported_times(tmp_path) == {"bench": {1, 0.125, 0.5}}


def test_a_folder_of_early_records_is_shown_under_its_own_name(tmp_path):
    shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "runs" / "early" / "run")
    contents = read_contents(tmp_path)
    assert [contents.title_of(view) for view in contents.views] == ["amd-epyc-2core, CPU"]


def test_no_published_machine_needs_a_suffix():
    published = read_published(paths.SUITE / "results")
    machines = {(record.machine.name, record.machine.fingerprint) for record in published}
    assert len(machines) == len(dict(machines)) > 0


def test_memory_that_was_not_measured_is_absent_everywhere(tmp_path):
    sizes = [synthetic_record(params={"leaves": size}, seed=size) for size in (2, 16)]
    for sample in (sample for record in sizes for arm in record.arms for sample in arm.samples):
        sample.peak_memory_bytes = None
    site = pages_of(tmp_path, *sizes)
    text = Page(site / "workloads" / "tuple_maximum.html").text
    assert " kB" not in text and " MB" not in text
    document = json.loads((site / "results.json").read_text())
    modes = [mode for case in document["cases"] for mode in case["modes"].values()]
    assert modes and not any("peak_memory_bytes" in mode for mode in modes)
    assert document["sweeps"] and not any("bytes_per_unit" in s for s in document["sweeps"])


def test_a_page_points_to_sizes_and_slowdowns_that_only_another_machine_has(tmp_path):
    here = history("bool_flag"), history("early_exit"), synthetic_record(machine="old", seed=1)
    there = history(), synthetic_record(params={"leaves": 16})
    there[0].machine.name = "bench"
    site = pages_of(tmp_path, *here, *there)
    assert (
        "Other sizes, on bench, CPU: leaves=16." in Page(site / "workloads/tuple_maximum.html").text
    )
    slower, same = (Page(site / upgrade_page(*pair)).text for pair in (RELEASES[1:], RELEASES[:2]))
    assert "Not compared here, but slower on bench, CPU: tuple_maximum." in slower
    assert "Not compared here" not in same


def resnet(batch, gain, **fields):
    def seconds(release, form, mode):
        return batch / (1 if mode == "eager" else gain)

    return synthetic_record(
        "resnet50_training", seconds=seconds, params={"batch": batch}, noise=0, **fields
    )


def test_headlines_lead_with_the_largest_size_and_say_that_another_machine_measured_it(tmp_path):
    here = resnet(2, 3), synthetic_record("bool_flag"), synthetic_record("early_exit")
    site = pages_of(tmp_path, *here, resnet(32, 1.25, machine="old"))
    for page in ("index.html", "workloads.html", "workloads/resnet50_training.html"):
        text = Page(site / page).text
        assert "batch=32" in text and "Measured on another machine" in text
        assert text.index("1.25x") < (text + "3.00x").index("3.00x"), page
    assert "another machine" not in Page(site / "machines/old-cpu/index.html").text


@pytest.mark.parametrize(
    "unlike", [{"device": "gpu"}, {"version": "older"}, {"releases": ["2.21.0"]}]
)
def test_a_headline_borrows_no_size_from_another_device_code_or_release(tmp_path, unlike):
    here = resnet(2, 3), synthetic_record("bool_flag")
    site = pages_of(tmp_path, *here, resnet(32, 1.25, machine="old", **unlike))
    assert "1.25x" not in Page(site / "index.html").text


def test_a_workload_shows_its_history_from_the_machine_that_has_it(tmp_path):
    here = synthetic_record(), synthetic_record("bool_flag")
    site = pages_of(tmp_path, *here, history())
    page = site / "workloads" / "tuple_maximum.html"
    assert "It was measured on old, CPU, so only ratios are shown." in Page(page).text
    assert "../machines/old-cpu/workloads/tuple_maximum-steady_s.svg" in page.read_text()
