"""The site's sentences on whether to decorate, each computed from results."""

import statistics
from collections.abc import Iterable, Sequence

from tfspeedup import units
from tfspeedup.diagnose.words import counted
from tfspeedup.features.site.views import SubjectView
from tfspeedup.features.site.ways import form_words, way
from tfspeedup.modes import runs_a_graph
from tfspeedup.output import sweep_text
from tfspeedup.output.conclusions import xla_against_graph
from tfspeedup.output.provenance import span
from tfspeedup.stats.current import Result
from tfspeedup.stats.estimates import Estimate
from tfspeedup.stats.summary import Summary
from tfspeedup.stats.sweeps import Curve

FEWEST_FOR_A_MEDIAN = 5
FAMILIES = {
    "applications": "Full-size models, with random weights and synthetic data.",
    "containers": "Tuples, lists and dicts as arguments.",
    "scalars": "Python values and changing shapes, which cause retracing.",
    "distribute": "Distributed train steps, under tf.distribute.",
    "vectorize": "Mapping over rows, pfor, and derivatives.",
    "data": "tf.data pipelines.",
    "autograph": "Loops and branches.",
    "state": "Variables, objects, and where the decorator goes.",
    "models": "Small Keras models, from narrow to wide.",
}
MODE_MEANINGS = {
    "eager": "Undecorated.",
    "graph": "Under tf.function.",
    "xla": "Under tf.function(jit_compile=True).",
    "signature": "Under tf.function with an input_signature.",
    "relaxed": "Under tf.function(reduce_retracing=True).",
    "concrete": "Called as a concrete function.",
    "no_autograph": "Under tf.function(autograph=False).",
    "forced_eager": "Decorated, under tf.config.run_functions_eagerly(True).",
}


def size(result: Result) -> str:
    return ", ".join(f"{name}={size}" for name, size in result.record.params.items())


def overall(subjects: Sequence[SubjectView], are_real_models: bool) -> list[str]:
    """What these workloads gain, what tracing costs, and when it is repaid."""
    rows = _fair(subject.headline for subject in subjects)
    if not rows:
        return ["No workload here has a graph result over a fair eager baseline."]
    speedups = [row.speedup for row in rows if row.speedup]
    wins = [row for row in rows if row.speedup and row.speedup.low > 1]
    losses = sum(speedup.high < 1 for speedup in speedups)
    outcomes = {
        "faster": len(wins),
        "slower": losses,
        "no clear difference": len(rows) - len(wins) - losses,
    }
    score = ", ".join(f"{what} in {count}" for what, count in outcomes.items() if count)
    what = counted(len(rows), "workload")
    if are_real_models:
        what += " on full-size models"
    if any(subject.smallest for subject in subjects):
        what += ", each at its largest size"
    gain = _gains(speedups)
    sentences = [
        f"In {what}, tf.function runs at {gain} the speed of the fastest eager code: {score}."
    ]
    if len(rows) >= FEWEST_FOR_A_MEDIAN:
        median = statistics.median(speedup.value for speedup in speedups)
        sentences[0] += f" The median is {units.number(median, 2)}x."
    tracing = _durations(row.trace for row in rows)
    first = _durations(row.first_call for row in rows)
    if tracing and first:
        sentences.append(f"Tracing takes {tracing}, and the whole first call {first}.")
    if wins:
        soonest_first = sorted(wins, key=lambda row: row.break_even_calls or 1)
        repaid = span(units.with_calls(units.repaid_after(row)) for row in soonest_first)
        sentences.append(f"Where the graph is faster, it repays that after {repaid}.")
    return sentences


def largest_case(subjects: Sequence[SubjectView]) -> str:
    """Name the gain of the longest call, since people's own sizes are mostly large."""
    if not (timed := [subject for subject in subjects if _fair([subject.headline])]):
        return ""
    subject = max(timed, key=lambda subject: subject.eager_s)
    gains = [
        f"{units.factor(row.speedup)} at {size(result) or 'its one size'}"
        for result in filter(None, [subject.headline, subject.smallest])
        for row in _fair([result])
    ]
    step = f"{subject.name} at {units.seconds(subject.eager_s, 2)}"
    return f"The longest step, {step}, gains {', against '.join(gains)}."


def overall_details(subjects: Sequence[SubjectView]) -> list[str]:
    sentences = []
    small = _fair(subject.smallest for subject in subjects if subject.smallest)
    if gain := _gains(row.speedup for row in small):
        swept = f"Of the {len(small)} also measured smaller, the smallest size gives {gain}."
        sentences.append(f"Each is at its largest measured size, which the table names. {swept}")
    sentences += xla_against_graph({subject.name: subject.answer for subject in subjects})
    if others := len(subjects) - len(_fair(subject.headline for subject in subjects)):
        sentences.append(f"The table says why {others} more gave no fair speedup.")
    return sentences


def _fair(results: Iterable[Result]) -> list[Summary]:
    answers = (result.answer for result in results if not result.answer.is_over_default)
    return [best for answer in answers if (best := answer.best) and best.fair_speedup]


def _durations(estimates: Iterable[Estimate | None]) -> str:
    times = sorted(filter(None, estimates), key=lambda time: time.value)
    return span(units.duration(time, 2) for time in times) if times else ""


def _gains(estimates: Iterable[Estimate | None]) -> str:
    ranked = sorted(filter(None, estimates), key=lambda speedup: speedup.value)
    return span(map(units.factor, ranked)) if ranked else ""


def verdict(subject: SubjectView) -> str:
    """A workload's answer on whether to decorate."""
    best, baseline = subject.answer.best, subject.answer.baseline
    if not baseline:
        return "There is no speedup to give: the eager code could not be timed."
    if subject.answer.is_over_default:
        return _over_default(subject)
    if not (best and best.speedup):
        if all(row.arm.mode == "eager" for row in subject.answer.rows):
            return "All of its code is called eagerly, so there is no decorator to judge."
        return "There is no speedup to give: no graph ran and gave eager's results."
    at = f" at {size(subject.headline)}" if subject.record.params else ""
    graph, eager = units.duration(best.steady), units.duration(baseline.steady)
    if best.inflated:
        return (
            f"As a graph it takes {graph} a call{at}. No speedup would be fair, since the eager "
            f"code builds a graph on every call, and so takes {eager}."
        )
    speedup = best.speedup
    advice = "pays" if speedup.low > 1 else "does not pay"
    if not speedup.excludes(1):
        advice = "makes no clear difference"
    ours = f"the fastest graph ({way(best, subject)})" if best.label != "graph" else "the graph"
    form = form_words(baseline, subject)
    theirs = f"the fastest eager code ({form})" if form else "eager"
    return (
        f"tf.function {advice}{at}: {ours} takes {graph} a call against {eager} for "
        f"{theirs}, a speedup of {units.times_with_bounds(speedup)}. {_one_off(best)}"
    )


def _over_default(subject: SubjectView) -> str:
    best, default = subject.answer.best, subject.answer.baseline
    assert default
    at = f" at {size(subject.headline)}" if subject.record.params else ""
    text = (
        "It runs as a graph by default, so the baseline is not eager code. "
        f"With {way(default, subject)}, a call takes {units.duration(default.steady)}{at}."
    )
    if not best:
        return text
    gain = units.times_with_bounds(best.speedup)
    return f"{text} With {way(best, subject)}, it runs at {gain} that speed."


def _one_off(row: Summary) -> str:
    tracing = f", of which {units.duration(row.trace, 2)} is tracing" if row.trace else ""
    calls = units.with_calls(units.repaid_after(row))
    repaid = {"never": ", and is never repaid", "unclear": "", "": ""}.get(
        calls, f", and is repaid after {calls}"
    )
    return f"The first call takes {units.duration(row.first_call, 2)}{tracing}{repaid}."


def details(subject: SubjectView) -> list[str]:
    sentences = []
    best, xla = subject.answer.best, subject.answer.best_xla
    if xla and xla is not best and xla.fair_speedup:
        sentences.append(f"With XLA the speedup is {units.factor(xla.speedup)}. {_one_off(xla)}")
    for row in _fair(filter(None, [subject.smallest])):
        assert subject.smallest
        figure = units.factor(row.speedup)
        sentences.append(f"At {size(subject.smallest)} the speedup is {figure}. {_one_off(row)}")
    return sentences + _pass_costs(subject)


def _pass_costs(subject: SubjectView) -> list[str]:
    if not (element := sweep_text.element(subject.record)):
        return []
    if not subject.curves:
        return [f"One call is one pass. To tell its fixed cost from each {element}'s, use --sweep."]
    rows = filter(None, [subject.answer.baseline, subject.answer.best])
    costs = {curve.label: sweep_text.costs(curve) for curve in subject.curves}
    return [
        f"Per pass: {cost[0]}. Per {element}: {cost[1]} ({row.label})."
        for row in rows
        if (cost := costs.get(row.label))
    ]


def crossover(curve: Curve) -> str:
    if found := curve.crossover:
        action = "overtakes eager" if found.overtakes else "falls behind eager"
        small, large = found.between
        return f"{action} near {units.count(found.size)} (between {small} and {large})"
    speedups = curve.speedups.values()
    if not speedups or curve.mode == "eager":
        return ""
    if all(speedup.low > 1 for speedup in speedups):
        return "faster at every size"
    return "slower at every size" if all(s.high < 1 for s in speedups) else "no clear crossover"


def why_none(row: Summary | None, figure: str) -> str:
    """The reason for an empty place in a table. `figure` names its column."""
    if not row:
        return "no graph ran"
    if not row.arm.is_timed:
        return row.arm.status
    if figure in ("tracing", "repaid") and not runs_a_graph(row.arm.mode):
        return "not traced"
    if figure == "repaid":
        return "no fair speedup" if row.inflated else "no speedup"
    return "traced beforehand" if figure == "tracing" and row.steady else "too few rounds"
