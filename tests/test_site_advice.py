"""What the site tells its reader to do, and which causes it names."""

import dataclasses
import math
import re

import pytest
from site_pages import Page, pages_of
from site_records import RELEASES, explained, history, without_result
from support import synthetic_record

from tfspeedup import paths, units
from tfspeedup.diagnose.words import listed
from tfspeedup.features.site import recommendations, rules_of_thumb
from tfspeedup.features.site.listings import listings
from tfspeedup.features.site.pages import upgrade_page
from tfspeedup.features.site.views import views
from tfspeedup.features.site.ways import way
from tfspeedup.records.record import Crossing, Flame, ResultChange
from tfspeedup.records.store import read_published
from tfspeedup.stats.choice import can_be_relied_on
from tfspeedup.stats.law_fit import fit
from tfspeedup.subjects.catalogue import workloads
from tfspeedup.subjects.definitions import by_name, helpers_of

FOUR = ("2.19.1", *RELEASES)


def costing(workload="bool_flag", **seconds):
    """Times are given by mode, or by form for that form's graph."""

    def time(release, form, mode):
        return seconds.get(form if mode != "eager" else None) or seconds[mode]

    return synthetic_record(workload, seconds=time, noise=0.002)


def recommended(record):
    return recommendations.recommendation(views([record], workloads())[0].subjects[0])


@pytest.mark.parametrize(
    ("record", "said"),
    [
        (
            costing(eager=4, graph=1, xla=2),
            r"Use tf.function\. .* Do not add XLA: it runs at 0.50x",
        ),
        (costing(eager=4, graph=2, xla=1), r"Use tf.function\(jit_compile=True\)\. It is [34]\."),
        (
            costing(eager=1, graph=2, xla=2),
            r"Keep it eager: no graph is clearly faster\. XLA makes",
        ),
        (
            costing("changing_scalar", eager=4, graph=1, python=50),
            r"Use tf.function with a tensor\..* Avoid tf.function with a Python number \(50.\dx",
        ),
        (
            costing("varying_shapes", eager=1, graph=50, signature=2, relaxed=3),
            r"Keep it eager.* If you do decorate it, use an input_signature\.",
        ),
        (
            without_result(costing(eager=4, graph=1, xla=1), "xla", "differs", "other values"),
            r"Use tf.function\..* XLA is no option here \(differs\)",
        ),
        (synthetic_record("bool_flag", seconds=lambda *_: 1, noise=0.5), "No way can be recomm"),
    ],
)
def test_a_recommendation_follows_the_figures(record, said):
    assert re.match(said, recommended(record)), recommended(record)


def test_xla_is_not_praised_if_it_compiles_for_each_new_input():
    record = costing(eager=4, graph=2, xla=1)
    record.arm("2.22.0", None, "xla").counts.late_builds = 7
    assert re.match(r"Use tf.function\..* Do not go by XLA's time", recommended(record))


def test_code_that_builds_its_own_graph_is_not_called_eager():
    record = synthetic_record(
        "iterate_dataset", seconds=lambda *arm: 9 if arm[1:] == ("for_loop", "eager") else 1
    )
    record.arm("2.22.0", "reduce", "eager").counts.graphs_per_call = 1
    assert "with Dataset.reduce, which needs no decorator. It is " in recommended(record)


def test_every_built_in_form_has_words_for_a_reader():
    for workload in workloads().values():
        assert sorted(workload.form_words) == sorted(workload.forms), workload.name


def by_the_law(op_s, ops):
    return 2e-4 + ops * max(1e-6, op_s / (1 + (8e-4 / op_s) ** 1.5))


def records_for(graph=by_the_law, xla=None, least_op_s=5e-5, sizes=(2, 400), **fields):
    """Eight times per op that double, each in a small and a large call."""

    def case(number):
        op_s, ops = least_op_s * 2 ** (number // 2), sizes[number % 2]
        times = {"eager": op_s * ops, "graph": graph(op_s, ops), "xla": (xla or graph)(op_s, ops)}
        name = f"f{number}"
        record = synthetic_record(name, seconds=lambda *arm: times[arm[-1]], seed=number, **fields)
        record.arms[0].counts.eager_ops, record.arms[1].graph_fixed_cost_s = ops, 2e-4
        return record

    return list(map(case, range(16)))


def law_for(records):
    return rules_of_thumb.law_of(views(records, {})[0])


def rules_for(records):
    view = views(records, {})[0]
    return [" ".join(rule) for rule in rules_of_thumb.rules(view, view.current)]


def test_the_fit_finds_the_law_that_made_the_figures():
    found = law_for(records_for())
    assert found.law[:3] == pytest.approx((8e-4, 1.5, 2e-4), rel=0.03) and found.error(1) < 1.05


def test_a_workload_has_no_say_in_its_own_forecast():
    cases = rules_of_thumb.cases_of(views(records_for(), {})[0].current)
    usual = next(case for case in cases if case.workload == "f5")
    wild = usual.speedup.moved_to(10 * usual.speedup.value)
    found = fit([*cases, *[dataclasses.replace(usual, workload="wild", speedup=wild)] * 50])
    assert found.law.speedup(usual.op_s, 400) == pytest.approx(wild.value, rel=0.1)
    assert found.forecasts[-1][1] == pytest.approx(usual.speedup.value, rel=0.1)


def test_the_front_pages_rules_follow_the_figures():
    def xla(op_s, ops):
        return by_the_law(op_s, ops) * (0.5 if op_s * ops < 0.015 else 2)

    per_op, fixed, with_xla = rules_for(records_for(xla=xla))
    assert "the more a graph gains" in per_op and "3x at 500 µs, 1.7x at 1 ms" in per_op
    assert "costs about 200 µs" in fixed and "clearly faster in 0 of " in fixed
    assert with_xla.startswith("Try XLA on steps under 20 ms")


def test_no_rule_reaches_past_the_cases_that_were_measured():
    per_op, fixed, _ = rules_for(records_for(least_op_s=3e-4, sizes=(100, 400)))
    assert "gains about 3x at 500 µs," in per_op and "at 50 ms" not in per_op
    assert "clearly faster" not in fixed


def test_results_that_do_not_bear_the_law_out_get_none():
    uncounted = records_for()
    for record in uncounted:
        record.arms[0].counts.eager_ops = None
    losing = records_for(lambda op_s, ops: 4 * op_s * ops)
    for records in uncounted, losing, records_for()[:5], records_for(device="gpu"):
        assert rules_for(records)[0].startswith("Measure before you decorate.")


def test_the_front_page_names_a_case_that_breaks_the_law(tmp_path):
    records = records_for()
    eager, graph, _ = records[3].arms
    eager.counts.python_calls, graph.counts.python_calls = 10, 9000
    for sample in graph.samples:
        sample.blocks = [seconds * 8 for seconds in sample.blocks]
    text = Page(pages_of(tmp_path, *records) / "index.html").text
    assert "The cases that break the rule (1)" in text and "does not carry over to a GPU" in text
    assert "f3 gains 2.6" in text and "its graph makes 9,000 Python calls, and eager 10." in text


def upgrade_text(folder, factors, pair, *others):
    """`factors` is the eager time under each of the four releases."""
    by_release = dict(zip(FOUR, factors, strict=True))
    record = synthetic_record(
        releases=FOUR, seconds=lambda r, _, mode: by_release[r] * 1e-3 if mode == "eager" else 1e-4
    )
    site = pages_of(folder, record, *others)
    return Page(site / upgrade_page(*(FOUR[n] for n in pair))).text


@pytest.mark.parametrize(
    ("factors", "pair", "said"),
    [
        ((1, 2, 2, 1), (0, 1), "Going on to 2.22.0 avoids it"),
        ((1, 1, 1.2, 3), (0, 3), "Stopping at 2.21.0 avoids most of it"),
        ((1, 2, 2, 2), (0, 2), "Stay on 2.19.1 to avoid it"),
    ],
)
def test_an_upgrade_names_the_release_that_avoids_a_slowdown(tmp_path, factors, pair, said):
    text = upgrade_text(tmp_path, factors, pair)
    assert "Check your code before this upgrade. Of 1 workload, 1 is slower." in text
    assert "For eager code, each warm call takes" in text and said in text
    assert ("results are the same was not checked" in text) == ("avoids" in said)


def test_a_release_with_other_results_is_offered_with_that_warning(tmp_path):
    record = history()
    record.arm("2.21.0", None, "xla").result_changes = [ResultChange(kind="values", text="is 2")]
    record.arm("2.21.0", None, "xla").compared_with = "2.20.0"
    text = Page(pages_of(tmp_path, record) / upgrade_page(*RELEASES[::2])).text
    assert re.search(
        r"Stopping at 2.21.0 avoids it \S+ Its results change on the way, in 2.21", text
    )


def test_an_upgrade_with_unsure_timings_is_not_called_safe(tmp_path):
    site = pages_of(tmp_path, synthetic_record(releases=RELEASES[1:], noise=0.2))
    text = Page(site / upgrade_page(*RELEASES[1:])).text
    assert re.search(r"No slowdown is confirmed in 1 workload, but \d+ unsure timings may", text)
    assert "Results that changed Not checked" in text


@pytest.mark.parametrize(
    ("left", "said"), [(1, "under 2.22.0, pin keras==3.1: it then"), (2, "3.1 is no clear help")]
)
def test_a_pin_is_offered_only_if_it_was_measured_to_help(tmp_path, left, said):
    def seconds(release, form, mode):
        return 1e-3 * (left if release == "2.22.0" else 1)

    pinned = synthetic_record(releases=RELEASES[1:], seconds=seconds, command="compare", seed=9)
    pinned.gate = explained().gate
    pinned.installs[1].versions["keras"], pinned.installs[1].build = "3.1", "abc123"
    assert said in upgrade_text(tmp_path, (1, 1, 1, 2), (2, 3), pinned)


def test_a_large_slowdown_that_is_not_confirmed_is_not_folded_away(tmp_path):
    record = history(rounds=3, noise=0.06)
    source = (pages_of(tmp_path, record) / upgrade_page(*RELEASES[1:])).read_text()
    assert source.index("Likely slowdowns") < source.index("What was compared")


def test_other_first_weights_are_told_from_other_behaviour(tmp_path):
    records = [history("bool_flag"), history()]
    for record, outcome in zip(records, ("agrees", "differs"), strict=True):
        arm = record.arm("2.22.0", None, "eager")
        arm.compared_with = "2.21.0"
        arm.result_changes = [ResultChange(kind="values", text="is 2", from_same_weights=outcome)]
    text = Page(pages_of(tmp_path, *records) / upgrade_page(*RELEASES[1:])).text
    assert "1 is giving other results" in text and "Its behaviour changed: tuple_maximum" in text
    assert re.search("bool_flag, from [^:]* Only the first weights", text)


def test_a_profile_that_does_not_show_its_change_is_left_out(tmp_path):
    record = explained()
    (found,) = record.arm("2.22.0", None, "eager").explanations
    found.flames = [Flame(unit="seconds", frames=[(0, "all", "", 1, 1, 2, 1.9, 2)])]
    found.package, found.evidence = "keras", "crossing"
    found.crossings = [Crossing(package="keras", base="2.21.0", share=1.3, follows=True)]
    site = pages_of(tmp_path, history(), record)
    (page,) = site.glob("causes/*.html")
    text = Page(page).text
    assert "<slow_dispatch>" not in text and 'class="flame"' not in page.read_text()
    assert (
        "(100% of it)" in text and "tuple_maximum --explain" in text and re.search("2.0\\dx", text)
    )


def test_the_default_of_keras_is_the_baseline_of_its_workloads():
    times = {"one_step": 2.0, "sixteen_steps": 1.0}
    record = synthetic_record(
        "keras_fit",
        seconds=lambda _, form, mode: 12 if mode == "eager" else times[form],
        baseline=workloads()["keras_fit"].baseline,
        noise=0.001,
    )
    said = recommended(record)
    assert "Use model.compile(..., steps_per_execution=16). It is 2.00x as fast as" in said
    assert "run_eagerly=True for debugging: it takes 6.0" in said and "tf.function" not in said


def test_a_workload_whose_modes_are_options_of_keras_words_every_row():
    for workload in workloads().values():
        if any("run_eagerly" in each.text for each in helpers_of_workload(workload)):
            assert workload.baseline, workload.name
            assert len(workload.row_words) == workload.subject({}).arm_count, workload.name


def helpers_of_workload(workload):
    definitions = by_name(workload.statements)
    own = definitions[workload.name]
    return [own, *helpers_of(own.node, definitions).values()]


def test_each_published_sentence_of_advice_holds_to_its_table():
    (view, *_) = views(read_published(paths.SUITE / "results"), workloads())
    checked = 0
    for subject in view.current:
        said, answer = recommendations.recommendation(subject), subject.answer
        rows = {way(row, subject): row for row in answer.rows}
        assert len(rows) == len(answer.rows), subject.name

        def named(pattern, said=said, rows=rows):
            found = ((re.search(pattern.format(re.escape(words)), said), words) for words in rows)
            return [(rows[words], match) for match, words in found if match]

        used = [row for row, _ in named(r"(?:^|: )Use {}(?:\. |: |, which)")]
        used += [answer.baseline] * ("Keep it eager" in said)
        assert len(used) == ("No way can be" not in said), said
        for row in used:
            shown, _ = listings(subject)
            assert not shown or shown[0].row is row, subject.name
            sound = [r.steady.value for r in answer.rows if r.speedup and can_be_relied_on(r)]
            clear = [r for r in answer.rows if r.speedup and r.speedup.low > 1.1]
            assert row is not answer.baseline or not any(map(can_be_relied_on, clear)), said
            assert row.steady.value < 1.5 * min(sound, default=math.inf), said
            if gain := re.search(r"It is ([\d.,]+x)", said):
                assert gain[1] == units.times(row.speedup) and row.speedup.low > 1, said
            for other, cost in named(r"(?:Avoid|\),|\) and) {} \(([\d.,]+)x the time\)"):
                in_table = other.steady.value / row.steady.value
                assert float(cost[1].replace(",", "")) == pytest.approx(in_table, rel=0.1), said
                checked += 1
    assert checked > 20


def test_other_results_are_shown_on_every_upgrade_that_passes_them(tmp_path):
    record = history()
    for arm in record.arms[3:]:
        arm.compared_with = RELEASES[RELEASES.index(arm.install) - 1]
    record.arm("2.21.0", None, "xla").result_changes = [ResultChange(kind="values", text="is 2")]
    site = pages_of(tmp_path, record)
    texts = [Page(site / upgrade_page(old, "2.22.0")).text for old in RELEASES[:2]]
    assert "from 2.20.0 to 2.21.0, in 1 mode. In xla: is 2" in texts[0]
    assert "giving other results" in texts[0]
    assert "None changed." in texts[1]


def test_a_cause_has_its_flame_graph_and_names_other_hardware(tmp_path):
    record = explained()
    record.machine.cpu = "Another"
    frames = [(0, "all", "", 1, 1, 1, 2, 2), (1, "<b>slow</b>", "a.py:1", 1, 9, 0, 1, 1)]
    record.arm("2.22.0", None, "eager").explanations[0].flames = [
        Flame(unit="calls", frames=frames)
    ]
    site = pages_of(tmp_path, history(), record)
    page = Page(site / "regressions.html")
    assert "Profiled on another machine: Another (2 cores). Flame graph" in page.text
    (link,) = {target for target in page.targets if "causes/" in target}
    assert "<b>slow</b>" in Page(site / link).text


def test_a_first_call_that_is_slow_because_every_call_is_gets_that_cause(tmp_path):
    text = Page(pages_of(tmp_path, history(), explained()) / "regressions.html").text
    assert re.search(r"first call .{,60} Every call has \d+% of this change.{,60}<slow_disp", text)


@pytest.mark.parametrize("other", [{"version": "x"}, {"params": {"leaves": 16}}, {"device": "gpu"}])
def test_the_cause_of_another_case_is_not_shown(tmp_path, other):
    site = pages_of(tmp_path, history(), explained().model_copy(update=other))
    assert "Cause:" not in Page(site / "regressions.html").text


@pytest.mark.parametrize(
    ("word", "workload"),
    [
        ("keras", "mlp_training"),
        ("distributed", "mirrored_step"),
        ("tf.data", "map_execution"),
        ("retracing", "changing_scalar"),
    ],
)
def test_search_knows_a_readers_words(tmp_path, word, workload):
    site = pages_of(tmp_path, synthetic_record(workload), synthetic_record("conditional"))
    rows = re.findall(r'id="w-(\w+)" data-words="([^>]*)">', (site / "workloads.html").read_text())
    assert [name for name, words in rows if word in words] == [workload]


def test_a_list_in_a_sentence_has_one_and():
    assert [listed("abc"[:n]) for n in (1, 2, 3)] == ["a", "a and b", "a, b and c"]
