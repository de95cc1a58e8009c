"""What to do about one workload. Every word is chosen by the figures."""

from collections.abc import Iterator
from typing import NamedTuple

from tfspeedup import units
from tfspeedup.diagnose.words import listed
from tfspeedup.features.site.views import SubjectView
from tfspeedup.features.site.ways import baseline_words, way
from tfspeedup.features.site.wording import size
from tfspeedup.modes import DEFAULT_MODES, runs_a_graph
from tfspeedup.stats.answers import Answer, is_compiled
from tfspeedup.stats.choice import HARMLESS_BUILDS, can_be_relied_on, row_to_use
from tfspeedup.stats.estimates import Estimate, ratio
from tfspeedup.stats.summary import Summary, hidden_builds

WORTH_AVOIDING = 1.5
MOST_AVOIDED = 3


class Mistake(NamedTuple):
    row: Summary
    cost: Estimate
    """Its time over that of the recommended row."""
    is_on_new_inputs: bool


def recommendation(subject: SubjectView) -> str:
    at = f"At {size(subject.headline)}: " if subject.record.params else ""
    return at + " ".join([_what_to_use(subject), *_what_to_avoid(subject), *_on_xla(subject)])


def _what_to_use(subject: SubjectView) -> str:
    """Name a form and a mode together, since either alone can be the slowest way."""
    answer = subject.answer
    if not (chosen := row_to_use(answer)):
        speedups = [row.speedup for row in answer.rows if row.speedup]
        if any(speedup.low > 1 for speedup in speedups):
            return "No way can be recommended: each faster one has a note that counts against it."
        if answer.is_over_default and speedups:
            return (
                f"No way can be recommended over {baseline_words(subject)}: none is clearly faster."
            )
        reason = "none is clearly faster or slower" if speedups else "there is no speedup to go by"
        return f"No way can be recommended: {reason}."
    use = f"Use {way(chosen, subject)}"
    if chosen is answer.baseline:
        if answer.is_over_default or not answer.best:
            return f"{use}: nothing else is clearly faster."
        text = f"{use if chosen.arm.form else 'Keep it eager'}: no graph is clearly faster."
        has_choice = subject.alternatives and can_be_relied_on(answer.best)
        return (
            f"{text} If you do decorate it, use {way(answer.best, subject)}."
            if has_choice
            else text
        )
    if chosen.inflated:
        return f"{use}: the eager code builds a graph on every call."
    gain = f"It is {units.factor(chosen.speedup)} as fast as {baseline_words(subject)}"
    if not runs_a_graph(chosen.arm.mode):
        return f"{use}, which needs no decorator. {gain}."
    calls = units.with_calls(units.repaid_after(chosen))
    return f"{use}. {gain}, and repays its first call after {calls}."


def mistakes(answer: Answer) -> list[Mistake]:
    """List the rows that cost far more than the recommended one, the worst first."""
    if not (used := row_to_use(answer)):
        return []
    best = answer.best if answer.best and can_be_relied_on(answer.best) else None
    found = []
    for row in (
        r for r in answer.rows if r.arm.status == "ok" and r not in (answer.baseline, best)
    ):
        is_graph, counts = runs_a_graph(row.arm.mode), row.arm.counts
        keeps_building = counts and counts.late_builds > HARMLESS_BUILDS
        is_other_way = row.arm.form != used.arm.form or row.arm.mode not in DEFAULT_MODES
        # The gain of a graph already says what eager code costs.
        if not (is_other_way or keeps_building) or (runs_a_graph(used.arm.mode) and not is_graph):
            continue
        on_new_inputs = hidden_builds(row.arm) > HARMLESS_BUILDS
        metric = "as_called_s" if on_new_inputs else "steady_s"
        # A graph is a mistake only beside a better graph, and a trade if it starts far sooner.
        rival = best if is_graph and best and not runs_a_graph(used.arm.mode) else used
        is_trade = _is_far_dearer(ratio(rival.arm, row.arm, "first_call_s")) and not keeps_building
        cost = ratio(row.arm, used.arm, metric)
        if cost and _is_far_dearer(ratio(row.arm, rival.arm, metric)) and not is_trade:
            found += [Mistake(row, cost, on_new_inputs)] if _is_far_dearer(cost) else []
    return sorted(found, key=lambda mistake: -mistake.cost.value)


def _is_far_dearer(cost: Estimate | None) -> bool:
    return bool(cost and cost.low > 1 and cost.value >= WORTH_AVOIDING)


def _what_to_avoid(subject: SubjectView) -> Iterator[str]:
    answer = subject.answer
    eager = [row for row in answer.rows if answer.is_over_default and row.arm.mode == "eager"]
    costly = [
        f"{way(row, subject)} ({units.factor(cost)} the time{' on new inputs' * is_on_new_inputs})"
        for row, cost, is_on_new_inputs in mistakes(answer)
    ]
    if costly:
        yield f"Avoid {listed(costly[:MOST_AVOIDED])}."
    for row in eager[:1]:
        graph = answer.row(row.arm.form, "graph")
        if graph and row.arm.status == "ok" and (cost := ratio(row.arm, graph.arm)):
            yield f"Keep run_eagerly=True for debugging: it takes {units.factor(cost)} the time."


def _on_xla(subject: SubjectView) -> Iterator[str]:
    answer = subject.answer
    tried = [row for row in answer.rows if is_compiled(row.arm)]
    if tried and not answer.best_xla and tried[0].arm.status != "ok":
        yield f"XLA is no option here ({tried[0].arm.status})."
    elif answer.best_xla and not can_be_relied_on(answer.best_xla):
        yield "Do not go by XLA's time: its row has a note that counts against it."
    elif gain := answer.xla_gain:
        if gain.high < 1:
            yield f"Do not add XLA: it runs at {units.factor(gain)} the speed of the plain graph."
        elif gain.low > 1:
            yield f"XLA is {units.factor(gain)} as fast as the plain graph."
        else:
            yield "XLA makes no clear difference to the plain graph."
