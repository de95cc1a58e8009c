"""A row, and what another way of writing it costs, in a reader's words."""

from tfspeedup import units
from tfspeedup.features.site.views import SubjectView
from tfspeedup.stats.alternatives import Alternative
from tfspeedup.stats.estimates import Estimate
from tfspeedup.stats.summary import Summary

MODE_WORDS = {
    "eager": "eager code",
    "graph": "tf.function",
    "xla": "tf.function(jit_compile=True)",
    "signature": "an input_signature",
    "relaxed": "reduce_retracing=True",
    "concrete": "a concrete function",
    "no_autograph": "autograph=False",
    "forced_eager": "run_functions_eagerly(True)",
}
CALLS = {
    "as_called_s": "a call with a new input",
    "steady_s": "each warm call",
    "first_call_s": "the first call",
    "trace_s": "tracing",
}


def form_words(row: Summary, subject: SubjectView) -> str:
    form, known = row.arm.form or "", subject.workload
    return (known.form_words if known else {}).get(form, form)


def mode_words(row: Summary) -> str:
    return MODE_WORDS.get(row.arm.mode, row.arm.mode)


def way(row: Summary, subject: SubjectView) -> str:
    if subject.workload and (words := subject.workload.row_words.get(row.label)):
        return words
    has_modes = not row.arm.form or len({each.arm.mode for each in subject.answer.rows}) > 1
    return " with ".join(filter(None, [mode_words(row) * has_modes, form_words(row, subject)]))


def baseline_words(subject: SubjectView) -> str:
    assert subject.answer.baseline
    return way(subject.answer.baseline, subject)


def contrast(other: Alternative, subject: SubjectView) -> tuple[str, str]:
    """What sets the other way apart, and what the advised one has in its place."""
    if subject.answer.is_over_default:
        return way(other.row, subject), way(other.advised, subject)
    if other.row.arm.form != other.advised.arm.form:
        return form_words(other.row, subject), form_words(other.advised, subject)
    return mode_words(other.row), f"plain {mode_words(other.advised)}"


def comparison(other: Alternative, subject: SubjectView) -> str:
    effects = [f"{CALLS[metric]} {_effect(cost)}" for metric, cost in other.notable.items()]
    text = " and ".join(effects) or "there is no clear difference"
    if not effects and units.is_rough(steady := other.costs.get("steady_s")):
        text += f", at {units.times_with_bounds(steady)} the time"
    ours, theirs = contrast(other, subject)
    shares_mode = other.row.arm.mode == other.advised.arm.mode not in ("graph", "eager")
    under = (
        f", under {mode_words(other.row)}"
        if shares_mode and not subject.answer.is_over_default
        else ""
    )
    return f"With {ours} in place of {theirs}{under}, {text}.{_builds(other)}"


def _builds(other: Alternative) -> str:
    ours, theirs = other.row.arm.counts, other.advised.arm.counts
    if not (ours and theirs):
        return ""
    if ours.graphs_per_call and not theirs.graphs_per_call:
        return " It traces on every call."
    for verb, name in (("traces", "traces"), ("compiles", "xla_compiles")):
        mine, advised = getattr(ours, name), getattr(theirs, name)
        if mine != advised:
            often = "once" if mine == 1 else f"{mine} times"
            return f" Over its first calls it {verb} {often}, against {advised}."
    return ""


def _effect(cost: Estimate) -> str:
    if cost.value < 1:
        return f"is {_about(Estimate(1 / cost.value, 1 / cost.high, 1 / cost.low))} times as fast"
    return f"takes {_about(cost)} times as long"


def _about(factor: Estimate) -> str:
    figure = units.number(factor.value, 2)
    return f"{figure} ({units.bounds(factor)})" if units.is_rough(factor) else figure
