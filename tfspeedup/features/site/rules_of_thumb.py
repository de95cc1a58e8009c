"""The front page's answer over all workloads. Every word is chosen by the figures."""

import bisect
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tfspeedup import units
from tfspeedup.features.site.views import SubjectView
from tfspeedup.stats.answers import Answer, is_compiled
from tfspeedup.stats.choice import can_be_relied_on
from tfspeedup.stats.estimates import Estimate

# The lengths of an eager call at which advice may change, in seconds.
ROUND_TIMES = [digit * 10.0**power for power in range(-5, 1) for digit in (1, 2, 5)]
# "Yes" needs a graph to be clearly faster in this share of the cases.
USUALLY = 0.8
FEWEST_FOR_A_RULE = 5
LONG_CALL_S = 1


@dataclass(frozen=True)
class SizedCase:
    """One workload at one size, with a speedup that can be relied on."""

    name: str
    eager_s: float
    speedup: Estimate
    break_even_calls: int | None
    xla_speedup: Estimate | None
    xla_gain: Estimate | None


class RuleOfThumb(NamedTuple):
    advice: str
    evidence: str


def cases_of(subjects: Sequence[SubjectView]) -> list[SizedCase]:
    return [
        SizedCase(
            subject.name,
            answer.baseline.steady.value,
            best.fair_speedup,
            best.break_even_calls,
            *_with_xla(answer),
        )
        for subject in subjects
        for answer in (result.answer for result in subject.sizes)
        if answer.baseline and answer.baseline.steady
        if (best := answer.best) and best.fair_speedup and can_be_relied_on(best)
        if not is_compiled(best.arm)
    ]


def _with_xla(answer: Answer) -> tuple[Estimate | None, Estimate | None]:
    xla = answer.best_xla
    return (xla.fair_speedup, answer.xla_gain) if xla and can_be_relied_on(xla) else (None, None)


def rules(cases: Sequence[SizedCase]) -> list[RuleOfThumb]:
    """When to decorate, when to add XLA, and when neither pays. A few cases make no rule."""
    if len(cases) < FEWEST_FOR_A_RULE:
        return []
    # Nothing is known about calls much shorter than the shortest that was measured.
    shortest = bisect.bisect_right(ROUND_TIMES, min(case.eager_s for case in cases))
    limits = ROUND_TIMES[max(shortest - 1, 0) :]
    least_s = next((time for time in limits if _usually_gains_from(time, cases)), None)
    return [_on_decorating(cases, least_s), *_on_adding_xla(cases), *_on_neither(cases, least_s)]


def _usually_gains_from(least_s: float, cases: Sequence[SizedCase]) -> bool:
    """The shortest of these cases must gain too, or the many long ones would carry them."""
    above = sorted((c for c in cases if c.eager_s >= least_s), key=lambda case: case.eager_s)
    groups = above, above[:FEWEST_FOR_A_RULE]
    return len(above) >= FEWEST_FOR_A_RULE and all(
        len(_wins(group)) >= USUALLY * len(group) for group in groups
    )


def _wins(cases: Sequence[SizedCase]) -> list[SizedCase]:
    return [case for case in cases if case.speedup.low > 1]


def _median_speedup(cases: Sequence[SizedCase]) -> str:
    return f"{units.number(statistics.median(case.speedup.value for case in cases), 2)}x"


def _on_decorating(cases: Sequence[SizedCase], least_s: float | None) -> RuleOfThumb:
    if least_s is None:
        evidence = f"A graph was clearly faster in only {len(_wins(cases))} of {len(cases)} cases."
        return RuleOfThumb("Not as a rule: measure before you decorate.", evidence)
    above = [case for case in cases if case.eager_s >= least_s]
    calls = statistics.median(case.break_even_calls or 1 for case in _wins(above))
    evidence = (
        f"A graph was faster in {len(_wins(above))} of {len(above)} such cases, and half of those "
        f"repaid their tracing within {units.with_calls(units.count(calls))}. The median speedup "
        f"is {_median_speedup(above)}"
    )
    if len(long := [case for case in cases if case.eager_s >= LONG_CALL_S]) >= FEWEST_FOR_A_RULE:
        evidence += (
            f", and {_median_speedup(long)} for steps of over {units.seconds(LONG_CALL_S, 1)}"
        )
    time = units.seconds(least_s, 1)
    return RuleOfThumb(
        f"Yes: decorate a step that takes {time} or more, and runs often.", f"{evidence}."
    )


def _on_adding_xla(cases: Sequence[SizedCase]) -> Iterator[RuleOfThumb]:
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


def _on_neither(cases: Sequence[SizedCase], least_s: float | None) -> Iterator[RuleOfThumb]:
    if least_s is None:
        return
    short, time = [case for case in cases if case.eager_s < least_s], units.seconds(least_s, 1)
    if len(short) < FEWEST_FOR_A_RULE:
        evidence = "These results have too few such cases to say where a graph stops paying."
        yield RuleOfThumb(f"Under {time} a call, measure it yourself.", evidence)
    else:
        evidence = f"A graph was clearly faster in {len(_wins(short))} of {len(short)} such cases."
        yield RuleOfThumb(f"Under {time} a call, expect neither to pay.", evidence)
