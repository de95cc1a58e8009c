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
from tfspeedup.stats.choice import can_be_relied_on, row_to_use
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
    found = []
    for row in answer.rows:
        is_plain = row.arm.form == used.arm.form and row.arm.mode in DEFAULT_MODES
        retraces = hidden_builds(row.arm) > hidden_builds(used.arm)
        # Other sentences cover the baseline, the best graph and the other modes of the same form.
        is_covered = row in (answer.baseline, answer.best) or (is_plain and not retraces)
        if row.arm.status == "ok" and not is_covered:
            cost = ratio(row.arm, used.arm, "as_called_s" if retraces else "steady_s")
            if cost and cost.low > 1 and cost.value >= WORTH_AVOIDING:
                found.append(Mistake(row, cost, retraces))
    return sorted(found, key=lambda mistake: -mistake.cost.value)


def _what_to_avoid(subject: SubjectView) -> Iterator[str]:
    answer = subject.answer
    eager = [row for row in answer.rows if answer.is_over_default and row.arm.mode == "eager"]
    costly = [
        f"{way(row, subject)} ({units.factor(cost)} the time{' on new inputs' * is_on_new_inputs})"
        for row, cost, is_on_new_inputs in mistakes(answer)
        if row not in eager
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
