"""The sentences that end `run`'s table. Each is computed from the figures above it."""

from collections.abc import Iterator, Mapping

from tfspeedup import units
from tfspeedup.diagnose.words import counted
from tfspeedup.output.provenance import span
from tfspeedup.stats.alternatives import alternatives
from tfspeedup.stats.answers import Answer
from tfspeedup.stats.choice import can_be_relied_on, row_to_use
from tfspeedup.stats.estimates import Estimate
from tfspeedup.stats.law_fit import LONG_CALL, point_of, stored_fixed_cost
from tfspeedup.stats.summary import Summary

Answers = Mapping[str, Answer]
"""The answer of each case, by its title."""
Rows = dict[str, Summary]


def conclusions(answers: Answers) -> list[str]:
    if len(answers) == 1:
        return [_advice(*answers.values()), *_costliest_mistake(answers)]
    over_default = {title: answer for title, answer in answers.items() if answer.is_over_default}
    others = {title: answer for title, answer in answers.items() if title not in over_default}
    graphs = {
        title: best
        for title, answer in others.items()
        if (best := answer.best) and best.fair_speedup and can_be_relied_on(best)
    }
    wins = {title: row for title, row in graphs.items() if _speedup(row).low > 1}
    losses = {title: row for title, row in graphs.items() if _speedup(row).high < 1}
    return [
        *_outcomes(len(others), graphs, wins, losses),
        *_tracing(wins),
        *xla_against_graph(others),
        *(f"{title}, against its default: {_advice(a)}" for title, a in over_default.items()),
        *_costliest_mistake(answers),
    ]


def _speedup(row: Summary) -> Estimate:
    assert row.speedup
    return row.speedup


def _advice(answer: Answer) -> str:
    """Says what to do about a case that was measured alone."""
    chosen = row_to_use(answer)
    if chosen and chosen is answer.baseline:
        return f"Use `{chosen.label}`: no other row is clearly faster."
    if chosen and chosen.inflated:
        return f"Use `{chosen.label}`: the eager code builds a graph on every call."
    if chosen:
        gain = f"it is {units.times_with_bounds(chosen.speedup)} as fast as the baseline"
        calls = units.with_calls(units.repaid_after(chosen, with_interval=True))
        repaid = f", and repays its first call after {calls}" if calls else ""
        return f"Use `{chosen.label}`: {gain}{repaid}."
    speedups = [row.speedup for row in answer.rows if row.speedup]
    if not speedups:
        return "No row is marked, since none has a speedup."
    if any(speedup.low > 1 for speedup in speedups):
        return (
            "No row is marked, since each faster one has a note that counts against it. "
            "`tfspeedup check` looks for the cause."
        )
    return "No row is marked, since none is clearly faster or slower. More --rounds may tell."


def _outcomes(cases: int, graphs: Rows, wins: Rows, losses: Rows) -> Iterator[str]:
    if wins:
        yield f"A graph is faster in {len(wins)} of {cases} cases: {_range_of_speedups(wins)}."
    if losses:
        yield f"A graph is slower in {len(losses)} of {cases} cases: {_range_of_speedups(losses)}."
    if unclear := len(graphs) - len(wins) - len(losses):
        yield f"It makes no clear difference in {unclear} of {cases} cases."
    if others := cases - len(graphs):
        yield f"No speedup can be relied on in {others} of {cases} cases; the rows say why."


def _range_of_speedups(rows: Rows) -> str:
    ranked = sorted(rows.items(), key=lambda pair: _speedup(pair[1]).value)
    texts = [f"{units.times_with_bounds(row.speedup)} in {title}" for title, row in ranked]
    return texts[0] if len(texts) == 1 else f"from {texts[0]} to {texts[-1]}"


def why_cases_differ(answers: Answers) -> Iterator[str]:
    """Explains the gains by time per op and by the fixed cost, where the figures bear it out."""
    found = (point_of(title, title, answer) for title, answer in answers.items())
    points = [point for point in found if point and point.eager.eager_ops]
    if len(points) < 2 or not (fixed_s := stored_fixed_cost(points)):
        return
    long = [point for point in points if point.eager_s >= LONG_CALL * fixed_s]
    long.sort(key=lambda point: point.speedup.value)
    reasons = []
    if long and long[-1].speedup.low > long[0].speedup.high:
        most, least = (
            f"{p.title} takes {units.seconds(p.op_s, 2)} per eager op and gains "
            + units.times(p.speedup)
            for p in (long[-1], long[0])
        )
        holds = long[-1].op_s < long[0].op_s
        verdict = "a graph gains most on small ops" if holds else "time per op does not explain it"
        reasons.append(f"{verdict} ({most}, and {least})")
    if short := len(points) - len(long):
        reasons.append(
            f"each graph call has a fixed cost of {units.seconds(fixed_s, 2)} here, which holds "
            f"back the {counted(short, 'case')} of under {units.seconds(LONG_CALL * fixed_s, 2)}"
        )
    if reasons:
        yield f"Why they differ: {'; '.join(reasons)}."


def _tracing(wins: Rows) -> Iterator[str]:
    traces = sorted((row.trace for row in wins.values() if row.trace), key=lambda time: time.value)
    if not traces:
        return
    by_calls = sorted(wins.values(), key=lambda row: row.break_even_calls or 1)
    tracing = span([units.seconds_with_error(time, 2) for time in traces])
    calls = span([units.with_calls(units.repaid_after(row, True)) for row in by_calls])
    yield f"Where a graph is faster, tracing takes {tracing}, and is repaid after {calls}."


def xla_against_graph(answers: Answers) -> Iterator[str]:
    if gains := [gain for answer in answers.values() if (gain := answer.xla_gain)]:
        wins, losses = sum(gain.low > 1 for gain in gains), sum(gain.high < 1 for gain in gains)
        yield (
            f"Of the {len(gains)} also measured with jit_compile=True, XLA beats the plain "
            f"graph in {wins} and loses to it in {losses}."
        )


def _costliest_mistake(answers: Answers) -> Iterator[str]:
    """Names the form that loses most to the advised one, in the same mode."""
    mistakes = [
        (cost, title, other)
        for title, answer in answers.items()
        for other in alternatives(answer)
        if other.row.arm.form != other.advised.arm.form
        if (cost := other.notable.get("steady_s")) and cost.value > 1
    ]
    if mistakes:
        cost, title, other = max(mistakes, key=lambda mistake: mistake[0].value)
        counts = other.row.arm.counts
        why = ", and traces on every call" if counts and counts.graphs_per_call else ""
        yield (
            f"How it is written matters: in {title}, `{other.row.label}` takes "
            f"{units.times_with_bounds(cost)} as long as `{other.advised.label}`{why}."
        )
