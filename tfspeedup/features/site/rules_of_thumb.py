"""The front page's answer over all workloads. Every word is chosen by the figures."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tfspeedup import units
from tfspeedup.features.site.views import SubjectView, View
from tfspeedup.stats.law import rough
from tfspeedup.stats.law_fit import Fit, Point, fit, point_of, stored_fixed_cost
from tfspeedup.subjects.catalogue import workloads

# The times that a rule may name, in seconds.
ROUND_TIMES = [digit * 10.0**power for power in range(-5, 1) for digit in (1, 2, 5)]
FEWEST_FOR_A_RULE = 5
# Over a narrower range of times per op, no trend shows.
FEWEST_EXAMPLES = 3
# A law is stated if its median error is within the first factor. A case past the second breaks it.
GOOD_ERROR, BREAKING_ERROR = 1.5, 3


class RuleOfThumb(NamedTuple):
    advice: str
    evidence: str


def cases_of(subjects: Sequence[SubjectView]) -> list[Point]:
    found = (point_of(s.name, r.title, r.answer) for s in subjects for r in s.sizes)
    return list(filter(None, found))


def law_of(view: View) -> Fit | None:
    """Fit the law to a CPU's results. None if they are too few, too alike, or do not follow it."""
    found = fit(cases_of(view.current)) if view.device != "gpu" else None
    holds = found and found.error() <= GOOD_ERROR and found.error(0.9) <= BREAKING_ERROR
    return found if found and holds and len(_examples(found)) >= FEWEST_EXAMPLES else None


def rules(view: View, at_largest: Sequence[SubjectView]) -> list[RuleOfThumb]:
    """What a graph gains, where it cannot, and when to add XLA. A few cases make no rule.

    XLA is judged with the larger sizes of other machines too, since size changes what it gains.
    """
    cases, found = cases_of(view.current), law_of(view)
    if len(cases) < FEWEST_FOR_A_RULE:
        return []
    evidence = f"{_tally(cases)} cases, but they give no rule for how much."
    top = _on_time_per_op(found) if found else RuleOfThumb("Measure before you decorate.", evidence)
    fixed_s = found.law.fixed_cost_s if found else stored_fixed_cost(cases)
    on_cost = [_on_fixed_cost(cases, fixed_s)] if fixed_s else []
    return [top, *on_cost, *_on_adding_xla(cases_of(at_largest))]


def _tally(cases: Sequence[Point]) -> str:
    return f"A graph was clearly faster in {sum(c.speedup.low > 1 for c in cases)} of {len(cases)}"


def _examples(found: Fit) -> list[str]:
    """Only times per op that long calls had, and no gain past the largest that they showed."""
    long = [point for point, _ in found.forecasts if found.is_long(point)]
    return [
        f"{rough(gain)} at {units.seconds(op_s, 1)}"
        for op_s in ROUND_TIMES
        if any(p.op_s <= op_s for p in long) and any(p.op_s >= op_s for p in long)
        if found.law.covers(op_s)
        if (gain := found.law.speedup(op_s)) <= max(p.speedup.value for p in long)
    ]


def _on_time_per_op(found: Fit) -> RuleOfThumb:
    return RuleOfThumb(
        "The less eager time a step takes per op, the more a graph gains.",
        f"By its time per op, a long step gains about {', '.join(_examples(found))}. On a CPU "
        "that is twice as fast as this one, halve those times. Over "
        f"{len(found.forecasts)} cases, each forecast without its own workload, the rule is within "
        f"{rough(found.error())} at the median, and {rough(found.error(0.9))} for nine in ten.",
    )


def _on_fixed_cost(cases: Sequence[Point], fixed_s: float) -> RuleOfThumb:
    short = [case for case in cases if case.eager_s < fixed_s]
    return RuleOfThumb(
        f"A graph call also costs about {units.seconds(fixed_s, 2)}, so a short step gains less.",
        f"{_tally(short)} cases whose eager call is shorter than that." if short else "",
    )


def exceptions(found: Fit | None) -> Iterator[str]:
    """Name each case that breaks the law, with what its record shows of the reason."""
    for point, said in found.forecasts if found else []:
        if not 1 / BREAKING_ERROR < (excess := point.speedup.value / said) < BREAKING_ERROR:
            gains = f"gains {units.times(point.speedup)}, not {rough(said)}"
            yield f"{point.title} {gains}: {_reason(point, excess > 1)}."


def _reason(point: Point, gains_more: bool) -> str:
    ops, nodes = point.eager.eager_ops or 0, point.graph.graph_nodes
    eager_calls, graph_calls = point.eager.python_calls, point.graph.python_calls
    known = workloads().get(point.workload)
    if gains_more and point.is_other_form:
        return "its graph is written another way than its fastest eager code"
    if gains_more and nodes and 2 * nodes < ops:
        return f"its graph has only {nodes:,} nodes for {ops:,} eager ops"
    if gains_more:
        return f"its graph needs only {units.seconds(point.op_s / point.speedup.value, 2)} per op"
    if known and known.family == "data":
        return "it reads a dataset, whose pipeline has to run in every mode"
    if eager_calls and graph_calls and graph_calls > eager_calls:
        return f"a call of its graph makes {graph_calls:,} Python calls, and eager {eager_calls:,}"
    return "its record does not show why"


def _on_adding_xla(cases: Sequence[Point]) -> Iterator[RuleOfThumb]:
    gains = [(case.eager_s, case.xla_gain) for case in cases if case.xla_gain]
    if len(gains) < FEWEST_FOR_A_RULE:
        return

    def score(first_s: float, last_s: float) -> tuple[int, int, int]:
        some = [gain for time, gain in gains if first_s <= time < last_s]
        return sum(g.low > 1 for g in some), sum(g.high < 1 for g in some), len(some)

    def lead(time: float) -> int:
        wins, losses, _ = score(0, time)
        return wins - losses

    split_s = max(ROUND_TIMES, key=lead)
    (wins, _, short), (_, losses, long) = score(0, split_s), score(split_s, float("inf"))
    if min(short, long) >= FEWEST_FOR_A_RULE and 2 * wins > short and 2 * losses > long:
        time = units.seconds(split_s, 1)
        yield RuleOfThumb(
            f"Try XLA on steps under {time}, and expect it to lose on longer ones.",
            f"jit_compile=True beat the plain graph in {wins} of {short} shorter cases, and lost "
            f"to it in {losses} of {long} longer ones.",
        )
    else:
        wins, losses, tried = score(0, float("inf"))
        yield RuleOfThumb(
            "Add XLA only after measuring it.",
            f"It beat the plain graph in {wins} of {tried} cases, and lost to it in {losses}.",
        )
