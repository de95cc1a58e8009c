"""Counts of instructions settle the changes between releases that their times leave open."""

import csv
from types import SimpleNamespace

import pytest
from site_pages import Page, pages_of
from site_records import RELEASES
from support import synthetic_record

from tfspeedup.engine.instructions import counting
from tfspeedup.engine.progress import Progress
from tfspeedup.features.site.pages import upgrade_page
from tfspeedup.records.record import InstructionSample
from tfspeedup.stats.current import ranked_results
from tfspeedup.stats.instructions import MOST_PROCESSES
from tfspeedup.stats.stopping import unsettled_arms
from tfspeedup.stats.upgrades import upgrades

OLD, NEW = RELEASES[1:]


def sample(count):
    return InstructionSample(first_call=10 * count, blocks=[count] * 3, calls_per_block=8)


def counted(time_ratio, count_ratio, noise=0.1):
    """Only its eager mode is counted."""
    record = synthetic_record(
        "bool_flag", (OLD, NEW), lambda r, *_: 1e-3 * (time_ratio if r == NEW else 1), noise=noise
    )
    for release, count in ((OLD, 100_000), (NEW, round(100_000 * count_ratio))):
        record.arm(release, None, "eager").instruction_samples = [sample(count), sample(count + 1)]
    return record


@pytest.mark.parametrize(
    ("time_ratio", "count_ratio", "noise", "verdict"),
    [
        (1, 1, 0.1, "same instructions"),
        (1.05, 1.06, 0.1, "more instructions"),
        (0.95, 0.9, 0.1, "fewer instructions"),
        (1.4, 1, 0.1, "unsure"),
        (1.4, 0.9, 0.1, "unsure"),
        (0.8, 1.1, 0.1, "unsure"),
        (1.4, 0.9, 0.001, "slower"),
        (1, 1.1, 0.001, "same"),
    ],
)
def test_a_count_settles_only_what_times_leave_open_and_do_not_contradict(
    time_ratio, count_ratio, noise, verdict
):
    (upgrade,) = upgrades(ranked_results([counted(time_ratio, count_ratio, noise)], [])).values()
    (step,) = (s for s in upgrade.steps if (s.arm.mode, s.metric) == ("eager", "steady_s"))
    assert step.verdict == verdict


def test_the_page_and_the_download_give_the_count_beside_the_time(tmp_path):
    site = pages_of(tmp_path, counted(1.05, 1.06))
    text = Page(site / upgrade_page(OLD, NEW)).text
    assert "1 is running more instructions" in text and "More instructions: 1" in text
    assert "1 higher, 0 lower and 1 the same" in text and "1.06x" in text
    with (site / "changes.csv").open(encoding="utf-8-sig") as file:
        rows = [row for row in csv.DictReader(file) if row["verdict"] == "more instructions"]
    assert [float(row["instruction_ratio"]) for row in rows] == [pytest.approx(1.06, 1e-3)]


def count_all(monkeypatch, records, count_of, progress=None):
    """Returns each arm that was counted, with its workload's name, in order."""
    order = []

    def count_arms(measurement, arms):
        order.extend((measurement.record.workload, arm) for arm in arms)
        return [SimpleNamespace(sample=sample(count_of(arm))) for arm in arms]

    monkeypatch.setattr(counting, "count_arms", count_arms)
    session = SimpleNamespace(max_launchers=2)
    measurements = [
        SimpleNamespace(record=r, subject=r, session=session, environments=r.installs)
        for r in records
    ]
    counting.count_instructions(measurements, unsettled_arms, progress or Progress(), lambda _: 0)
    return order


@pytest.mark.parametrize(
    ("noise", "count_of", "processes"),
    [
        (0.1, lambda arm: 1000, [1, 1, 1]),
        (0.1, lambda arm: 1000 if arm.install == RELEASES[0] else 1100, [2, 2, 1]),
        (0.1, lambda arm: 1000 * (1 + (len(arm.instruction_samples) + int(arm.install[3])) % 2),
            [MOST_PROCESSES] * 3),
    ],
)  # fmt: skip
def test_each_open_step_is_counted_until_it_is_settled(monkeypatch, noise, count_of, processes):
    record = synthetic_record("bool_flag", RELEASES, noise=noise)
    order = count_all(monkeypatch, [record], count_of)
    found = [len(record.arm(r, None, "eager").instruction_samples) for r in RELEASES]
    assert found == processes
    assert list(dict.fromkeys(arm.install for _, arm in order))[-1] == RELEASES[0]


def test_the_cheapest_arms_are_counted_first_whichever_case_they_are_in(monkeypatch):
    records = [
        synthetic_record(name, (OLD, NEW), lambda *_, s=seconds: s, noise=0.1)
        for name, seconds in (("mlp_training", 1.0), ("bool_flag", 1e-4))
    ]
    names = [name for name, _ in count_all(monkeypatch, records, lambda arm: 1000)]
    assert names == sorted(names) and len(set(names)) == 2


def test_the_progress_bar_expects_the_counts_of_all_releases_from_the_start(monkeypatch):
    record, progress, expected = synthetic_record("bool_flag", RELEASES, noise=0.1), Progress(), []
    progress.expect = expected.append
    wanted = len(unsettled_arms(record))
    count_all(monkeypatch, [record], lambda arm: 1000, progress)
    assert expected[0] == wanted > 2 * len(RELEASES) and expected == sorted(expected, reverse=True)


def test_no_step_is_counted_that_its_times_have_settled():
    def seconds(release, form, mode):
        return 2.0 if release == NEW else 1.0

    assert unsettled_arms(synthetic_record("bool_flag", RELEASES, seconds, noise=0.001)) == []
