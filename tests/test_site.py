"""What the pages say. Their figures are drawn only in test_site_browser.py."""

import csv
import json
import re

import pytest
from site_pages import Page, pages_of
from site_records import HOSTILE, RELEASES, every_state, history, without_result
from support import cli, store, synthetic_record, write_files

from tfspeedup import paths
from tfspeedup.errors import InputError
from tfspeedup.features.site import build_site
from tfspeedup.features.site.build import write_pages
from tfspeedup.features.site.contents import read_contents
from tfspeedup.features.site.pages import upgrade_page
from tfspeedup.features.site.views import views
from tfspeedup.features.site.wording import overall_details
from tfspeedup.output.provenance import generator
from tfspeedup.subjects.catalogue import workloads
from tfspeedup.subjects.sources import digest, origin_of
from tfspeedup.subjects.suites import suite_workloads

OLD = "machines/old-cpu"
SUITE = '''
from tfspeedup import Case, workload

@workload(rows=[2, 8])
def bool_flag(rows):
    """Does my <b>scorer</b> gain?"""
    return Case(lambda x: x * rows, [])  # as I wrote it
'''


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return pages_of(tmp_path_factory.mktemp("site"), *every_state())


def test_every_link_is_relative_and_leads_to_a_file_and_its_row(site):
    pages = {path: Page(path) for path in site.rglob("*.html")}
    checked = 0
    for path, page in pages.items():
        assert len(page.ids) == len(set(page.ids)), path
        for target in set(page.targets) - {"data:,"}:
            name, _, row = target.partition("#")
            file = (path.parent / name).resolve() if name else path
            assert file.is_file() and file.is_relative_to(site), (path, target)
            assert not row or "=" in row or row in pages[file].ids, (path, target)
            checked += 1
    assert checked > 300


def test_the_front_page_has_real_models_and_leads_to_another_machines_history(site):
    page = Page(site / "index.html")
    assert "In 2 workloads on full-size models" in page.text
    assert "Tracing takes 50 ms" in page.text and "1 more gave no fair speedup" in page.text
    assert "tuple_maximum" not in page.text
    assert f"./{OLD}/{upgrade_page(*RELEASES[1:])}" in page.targets
    assert f"./{OLD}/regressions.html" in Page(site / "guide.html").targets


def test_a_workload_begins_with_its_answer_and_shows_plain_code(site):
    text = Page(site / "workloads" / "resnet50_training.html").text
    assert "takes 250 µs a call against 1.00 ms for eager, a speedup of 4.00x" in text
    assert re.search("of which 50 ms is tracing, and is repaid after 100 calls", text)
    assert "def step(x: Any, y: tf.Tensor)" in text and "step = tf.function(case.step)" in text
    assert "@workload" not in text
    assert "each warm call takes 3.0 times as long" in Page(site / OLD / "guide.html").text


def test_a_large_slowdown_has_its_times_its_command_and_its_stored_cause(site):
    for name in ("regressions.html", upgrade_page(*RELEASES[1:]), "workloads/tuple_maximum.html"):
        text = Page(site / OLD / name).text
        assert re.search(r"tuple_maximum leaves=2 eager # .{,30} per call", text)
        assert bool(re.search(r"per call \S+ .s \+1\.0 ms", text)) != name.startswith("workloads")
        assert "tfspeedup compare 2.21.0 2.22.0 tuple_maximum --explain" in text
        assert text.count("Cause: <slow_dispatch>, 1 to 9 calls (100% of the change).") == 2
        assert "python calls 40 to 90" in text and "keras k2.21.0 to k2.22.0" in text
    across = Page(site / OLD / upgrade_page(*RELEASES[::2])).text
    assert re.search(r"Its confirmed steps: 2.21.0 to 2.22.0: \S+x \S+ Cause: <slow_disp", across)


def test_an_upgrade_says_what_it_covers_and_what_broke(site):
    text = Page(site / OLD / upgrade_page(*RELEASES[1:])).text
    assert "2 of 4 workloads compared, 1 of them in an older version of their code" in text
    assert "1 mode stopped working" in text and "was ok, and is failed: it crashed" in text


def test_the_explorer_lists_the_sites_slowdowns_and_only_measured_releases(site):
    changes = json.loads((site / OLD / "results.json").read_text())["changes"]
    ours = sorted(change["ratio"]["value"] for change in changes if change["verdict"] == "slower")
    listed = json.loads((site / "asv" / "regressions.json").read_text())["regressions"]
    assert sorted(entry[4] / entry[5] for entry in listed) == pytest.approx(ours)
    assert f"Confirmed slowdowns: {len(ours)}" in Page(site / OLD / "regressions.html").text
    assert len(ours) == 4
    index = json.loads((site / "asv" / "index.json").read_text())
    assert tuple(index["tags"]) == RELEASES
    assert all(entry[0] in index["benchmarks"] for entry in listed)


def test_each_download_stands_alone(site):
    with (site / "results.csv").open(encoding="utf-8-sig") as file:
        for row in csv.DictReader(file):
            assert "keras=k2.22.0" in row["versions"] and row["measured_at"].startswith("2026-01")
            assert "Student-t" in row["method"] and "seconds" in row["units"]
    about = json.loads((site / "results.json").read_text())["about"]
    assert about["setting"] == "TensorFlow 2.22.0 with Keras k2.22.0 on CPU (2 cores), 2026-01-01."
    assert f"version: {generator().split()[1]}\n" in (paths.SUITE / "CITATION.cff").read_text()


def test_no_page_uses_the_harnesses_words(site):
    for path in set(site.rglob("*.html")) - {site / "notices.html"}:
        assert not re.findall(r"\b(?:arms?|heats?|cells)\b(?! map)", Page(path).text), path


def test_a_users_text_stays_text(site):
    assert not any("<img src=x" in page.read_text() for page in site.rglob("*.html"))
    with (site / "results.csv").open(encoding="utf-8-sig") as file:
        assert f"'{HOSTILE}" in {row["workload"] for row in csv.DictReader(file)}


def test_results_that_are_all_outdated_still_give_a_history(tmp_path):
    site = pages_of(tmp_path, history(version="older"))
    assert "Every result here is outdated" in Page(site / "index.html").text
    assert "eager older code" in Page(site / "regressions.html").text


def test_noise_gives_no_slope_and_replicas_give_tracing(tmp_path):
    sizes = [
        synthetic_record("mirrored_step", params={"devices": n}, noise=0.1, seed=n) for n in (1, 4)
    ]
    text = Page(pages_of(tmp_path, *sizes) / "workloads" / "mirrored_step.html").text
    assert "no clear growth" in text and not re.search(r" -\d", text)
    assert re.search(r"graph, devices=4 # \S+x \S+ \d+ µs ±\d+% \d\d ms \d\d ms \d+ calls", text)


def suite_record(path):
    (mine,) = suite_workloads(path).values()
    known = {name: getattr(mine, name) for name in ("origin", "family", "question")}
    known |= {"version": "with its helpers", "source_digest": digest(str(path))}
    return synthetic_record("bool_flag", params={"rows": 2}, **known)


@pytest.mark.parametrize("target", ["my suite", "my suite/speed.py", "my suite/speed.py:bool*"])
def test_a_suite_is_shown_with_its_question_and_source(tmp_path, target):
    file = tmp_path / "my suite" / "speed.py"
    file.parent.mkdir()
    file.write_text(SUITE)
    records = suite_record(file), synthetic_record(seed=1)
    site = pages_of(tmp_path, *records, targets=[str(tmp_path / target)])
    assert [path.name for path in site.glob("workloads/*.html")] == ["bool_flag.html"]
    text = Page(site / "workloads" / "bool_flag.html").text
    assert "Does my <b>scorer</b> gain?" in text and "# as I wrote it" in text
    assert "tfspeedup run speed.py:bool_flag --tf 2.22.0" in text


def test_a_suite_that_changed_since_its_run_is_outdated_and_shows_no_source(tmp_path):
    file = tmp_path / "speed.py"
    file.write_text(SUITE)
    record = suite_record(file)
    file.write_text(SUITE.replace("x * rows", "x + rows"))
    text = Page(pages_of(tmp_path, record, targets=[str(file)]) / "workloads/bool_flag.html").text
    assert "Outdated" in text and "x + rows" not in text


@pytest.mark.slow
def test_a_suite_that_was_really_run_is_current_on_its_site(tmp_path):
    source = SUITE.replace("[])", "[(ONE,)] * 2)") + "from _mine import ONE\n"
    helper = "import tensorflow as tf\nONE = tf.ones(4)\n"
    write_files(tmp_path, {"bench/speed.py": source, "bench/_mine.py": helper})
    cli("run", "bench/speed.py", "--rounds", 2, "--results", "results", cwd=tmp_path)
    cli("report", "bench", "--results", "results", cwd=tmp_path)
    text = Page(tmp_path / "site" / "workloads" / "bool_flag.html").text
    assert "# as I wrote it" in text and "Outdated" not in text


def test_a_function_is_a_target_whichever_inputs_it_had(tmp_path):
    file = tmp_path / "model.py"
    file.write_text("def step(x): return x")
    mine = synthetic_record("model.py:step[long]", origin=origin_of(file))
    site = pages_of(tmp_path, mine, synthetic_record(), targets=[f"{file}:step"])
    (page,) = site.glob("workloads/*.html")
    assert "tfspeedup run model.py:step --inputs long" in Page(page).text


def test_a_target_without_results_says_how_to_get_them(tmp_path):
    store(tmp_path / "results", synthetic_record())
    with pytest.raises(InputError, match="`tfspeedup run data`"):
        build_site(tmp_path / "results", tmp_path / "site", ["data"])
    assert not (tmp_path / "site").exists()


def test_a_report_never_removes_other_files(tmp_path):
    results = store(tmp_path / "results", synthetic_record("f.py:f", releases=("nightly",)))
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(InputError, match="not from an earlier report"):
        build_site(results, tmp_path)
    assert (tmp_path / "index.html").read_text() == "mine"


def test_the_gain_at_the_smallest_size_says_how_many_workloads_it_covers():
    records = [
        synthetic_record("bert_inference", params={"batch": 1}),
        synthetic_record("bert_inference", params={"batch": 32}),
        synthetic_record("unet_training", params={"batch": 1}),
    ]
    [view] = views(records, workloads())
    assert "Of the 1 also measured smaller" in overall_details(view.featured)[0]


def test_a_range_of_gains_gives_the_interval_of_a_rough_end():
    records = [
        synthetic_record(name, params={"batch": batch}, noise=noise)
        for name, noise in (("bert_inference", 0.01), ("unet_inference", 1))
        for batch in (1, 32)
    ]
    [view] = views(records, workloads())
    assert re.search(r"x \([\d.]+-[\d.]+\)", overall_details(view.featured)[0])


def test_a_failed_graph_is_named_where_xla_stands_in_for_it(tmp_path):
    record = without_result(synthetic_record("unet_training"), "graph", "failed", "out of memory")
    text = Page(pages_of(tmp_path, record) / "index.html").text
    assert "Fastest: tf.function(jit_compile=True)" in text and "failed: out of memory" in text


def test_the_citation_has_the_address_that_was_given_and_says_whose_runs_they_are(tmp_path):
    results = store(tmp_path / "results", synthetic_record())
    write_pages(read_contents(results, (), "https://example.org/a/b"), tmp_path, lambda plot: None)
    text = Page(tmp_path / "about.html").text
    assert "url = {https://example.org/a/b}" in text and "Own measurements" in text
    with pytest.raises(InputError, match="web address"):
        read_contents(results, (), "https://me:token@example.org/a")


def test_a_slowdown_has_a_script_that_names_both_environments(site):
    (script,) = site.glob(f"{OLD}/scripts/tuple_maximum-*")
    assert "pip install tensorflow==2.21.0 keras==k2.21.0" in script.read_text()
    assert f"./scripts/{script.name}" in Page(site / OLD / "regressions.html").targets


def test_configurations_have_a_page_and_are_no_releases(tmp_path):
    from test_configs import record_of

    record = record_of({"grappler=off": 1, "threads=1": 1})
    for label, slower in (("2.22.0 [grappler=off]", 1.25), ("2.22.0 [threads=1]", 2)):
        for sample in record.arm(label, None, "graph").samples:
            sample.blocks = [seconds * slower for seconds in sample.blocks]
    site = pages_of(tmp_path, record)
    text = Page(site / "configs.html").text
    assert re.search(r"Python gives (2.0|1.9)\dx, Grappler 1.2\dx, and .* side (2.0|1.9)\dx", text)
    assert not list(site.glob("releases/*")) and (site / "workloads/tuple_maximum.html").exists()
    assert ",threads=1," in (site / "results.csv").read_text()
