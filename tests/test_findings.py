"""Each time and ratio in the README and the findings is one that the committed records give."""

import io
import re
import subprocess
from collections import defaultdict
from statistics import median

import pytest
from rich.console import Console

from tfspeedup import paths, units
from tfspeedup.features.site import rules_of_thumb
from tfspeedup.features.site.contents import Contents
from tfspeedup.features.site.gain_parts import gain_parts
from tfspeedup.features.site.stored_causes import StoredCauses
from tfspeedup.features.site.views import views
from tfspeedup.output.run_table import print_results
from tfspeedup.records.store import read_record
from tfspeedup.stats.law import PUBLISHED, rough
from tfspeedup.subjects.catalogue import workloads
from tfspeedup.subjects.selection import select_subjects

FIGURE = re.compile(r"[\d.,]*\d(?:x\b(?: \([\d.,]+-[\d.,]+\))?| (?:ns|µs|ms|s)\b)")
# A paragraph that starts with this quotes figures that others have published.
QUOTATION = "A public discussion"
LAW, SPLIT = "the law", "the split of a gain"


def committed_records():
    listing = ["git", "ls-files", "results/published/*.json"]
    names = subprocess.check_output(listing, cwd=paths.SUITE, text=True).split()
    return [read_record(paths.SUITE / name) for name in names]


def stored_figures(machines):
    """By workload, as the site prints them."""
    ratios, times = defaultdict(list), defaultdict(list)
    for subject in (subject for view in machines for subject in view.current):
        for row in (row for result in subject.sizes for row in result.answer.rows):
            ratios[subject.name] += [row.fair_speedup, row.form_cost, row.form_first_call_cost]
            times[subject.name] += [row.steady, row.trace, row.first_call]
        times[subject.name] += [curve.slope("steady_s") for curve in subject.curves]
    for variant in (each for view in machines for rivals in view.configured for each in rivals):
        speeds = [variant.speed(arm.form, arm.mode) for _, arm in variant.arms]
        ratios[variant.record.workload] += speeds
    for step in (step for view in machines for step in view.neighbour_steps):
        if step.confirmed:
            ratios[step.new.name].append(step.ratio)
    return {
        name: {show(r) for r in ratios[name] for show in (units.times, units.times_with_bounds)}
        | {units.seconds(time, digits) for time in times[name] for digits in (2, 3)}
        for name in ratios
    }


@pytest.fixture(scope="module")
def machines():
    return views(committed_records(), workloads())


@pytest.fixture(scope="module")
def figures(machines):
    found, law = stored_figures(machines), rules_of_thumb.law_of(machines[0])
    for point, said in law.forecasts:
        found[point.workload] |= {rough(said), units.seconds(point.op_s, 2)}
    rules = " ".join(map(" ".join, front_page_rules(machines)))
    found[LAW] = {*FIGURE.findall(rules), units.seconds(law.law.doubling_op_s, 2)}
    parts = list(filter(None, map(gain_parts, machines[0].configured)))
    medians = (
        median(getattr(p, name) for p in parts) for name in ("python", "grappler", "threads")
    )
    found[SPLIT] = {f"{units.number(factor)}x" for factor in medians}
    return found


def front_page_rules(machines):
    view, contents = machines[0], Contents(machines, [], StoredCauses([]), StoredCauses([]))
    return rules_of_thumb.rules(view, [contents.at_largest(view, s) for s in view.current])


def unfounded(text, figures):
    """A figure must belong to the law or to a workload, and its own line must name that."""
    for line in re.sub(r"```.*?```", "", text, flags=re.DOTALL).splitlines():
        known = {f for name in re.findall(r"`(\w+)`", line) for f in figures.get(name, ())}
        known |= figures[LAW] if re.search("per op|fixed cost", line) else set()
        known |= figures[SPLIT] if "side by side" in line else set()
        if not line.startswith(QUOTATION):
            yield from (figure for figure in FIGURE.findall(line) if figure not in known)


@pytest.mark.parametrize("page", ["README.md", "docs/findings.md"])
def test_every_figure_comes_from_a_record(page, figures):
    text = (paths.SUITE / page).read_text(encoding="utf-8")
    assert FIGURE.search(text)
    assert list(unfounded(text, figures)) == []


def test_an_invented_figure_is_noticed(figures):
    text = "`train_on_batch` takes 1.7x as long, or 1.2345 ms."
    assert list(unfounded(text, figures)) == ["1.7x", "1.2345 ms"]


def test_the_figures_in_fenced_blocks_are_those_of_a_stored_scan_or_run(machines):
    printed = (paths.SUITE / "docs" / "scan-example.txt").read_text(encoding="utf-8").splitlines()
    console = Console(width=120, file=io.StringIO())
    print_results(console, [machines[0].by_name["pinn_training"].record], details=False)
    printed += [line.rstrip() for line in console.file.getvalue().splitlines()]
    readme = (paths.SUITE / "README.md").read_text(encoding="utf-8")
    blocks = re.findall(r"```(\w+)\n(.*?)```", readme, flags=re.DOTALL)
    shown = [
        line
        for kind, block in blocks
        for line in block.splitlines()
        if FIGURE.search(line) or (kind == "console" and not line.startswith(("$", "...")))
    ]
    assert len(shown) > 9 and [line for line in shown if line not in printed] == []


def test_the_readme_counts_cases_as_the_front_page_does(machines):
    rules = front_page_rules(machines)
    scores = re.compile(r"\d+ of \d+|lost to it in \d+")
    said = scores.findall((paths.SUITE / "README.md").read_text(encoding="utf-8"))
    assert sorted(said) == sorted(scores.findall(" ".join(rule.evidence for rule in rules)))


def test_the_law_that_ships_is_the_fit_to_the_records(machines):
    law = rules_of_thumb.law_of(machines[0]).law
    assert PUBLISHED[:3] == pytest.approx(law[:3], rel=0.01)
    assert PUBLISHED.op_range_s == pytest.approx(law.op_range_s, rel=0.01)


def test_the_cases_of_a_quick_run_are_too_alike_for_a_law(machines):
    quick = {subject.title for subject in select_subjects([], quick=True)}
    records = [r.record for s in machines[0].current for r in s.sizes if r.title in quick]
    assert len(records) == len(quick)
    assert rules_of_thumb.law_of(views(records, workloads())[0]) is None


def test_the_findings_name_each_workload_that_breaks_the_law(machines):
    text = (paths.SUITE / "docs" / "findings.md").read_text(encoding="utf-8")
    section = text.partition("### Where it breaks")[2].partition("\n## ")[0]
    breaking = rules_of_thumb.exceptions(rules_of_thumb.law_of(machines[0]))
    named = re.findall(r"^\| `(\w+)`", section, flags=re.MULTILINE)
    assert sorted(named) == sorted(re.match(r"\w+", case)[0] for case in breaking)


def test_the_published_set_has_each_case_once_and_each_workload_from_one_run(machines):
    records = {id(result.record): result.record for result in machines[0].ranked}.values()
    names = {record.workload for record in records}
    assert len({record.title for record in records}) == len(records)
    assert len({(record.workload, record.run) for record in records}) == len(names)
    assert min(record.rounds for record in records) >= 6
    assert sum(len(record.installs) >= 11 for record in records) >= 40


def test_every_slowdown_by_half_from_one_release_to_the_next_has_a_cause(machines):
    causes = StoredCauses([record for record in committed_records() if record.gate])
    steps = [step for view in machines for step in view.neighbour_steps if step.confirmed]
    large = [step for step in steps if step.ratio.value >= 1.5]
    assert len(large) > 20
    assert [(step.new.title, step.new.release) for step in large if not causes.of(step)] == []
