"""Words a retracing finding, with the remedy that was measured to work."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from tfspeedup.advice.findings import Finding, arm_in
from tfspeedup.advice.retracing import Cause
from tfspeedup.observations import Observation
from tfspeedup.records import Record
from tfspeedup.stats import units
from tfspeedup.stats.estimates import ratio

WHAT_VARIES = {
    "value": "is a Python value that changes",
    "shape": "changes shape",
    "dtype": "changes dtype",
    "length": "changes length",
    "identity": "is a new Python object each time, and traces go by object identity",
    "type": "changes type",
}
# Changes to the caller's or the function's code, which `check` cannot make and so cannot measure.
UNTRIED = {
    "value": "move what depends on it out of the function, or use ops that accept a tensor",
    "shape": "pad to a few fixed shapes, or read sizes with tf.shape(x) rather than x.shape",
    "dtype": "cast it to one dtype before the call",
    "length": "stack or pad its items into one tensor",
    "identity": "reuse one object, or pass its fields as tensors",
    "type": "convert it to a tensor of one dtype before the call",
}


@dataclass
class Retracing:
    causes: list[Cause]
    cure: str | None = None
    """The mode that stopped the retracing and agreed with eager."""
    failed: dict[str, str] = field(default_factory=dict)
    """Why each other mode that was tried does not do."""


def retrace_findings(
    retracing: Retracing, record: Record, seen: dict[str, Observation]
) -> Iterator[Finding]:
    graph = seen["graph"]
    count = f"It traced {graph.traces} times in {len(graph.calls)} calls"
    cure = retracing.cure
    measured = None
    if cure and arm_in(record, cure).status == "ok":
        change = _change(cure, retracing.causes, seen[cure])
        measured = f"{change} {_gain(cure, record, seen[cure])}"
    tried = "".join(f" Tried {mode}: {why}." for mode, why in retracing.failed.items())
    for cause in retracing.causes:
        examples = ", ".join(example[:24] for example in cause.examples)
        yield Finding(
            "retrace",
            "graph",
            f"{count}: `{cause.argument}` {WHAT_VARIES[cause.property]} ({examples}, ...)."
            + ("" if measured else tried),
            measured or f"No remedy was measured to work. By hand: {UNTRIED[cause.property]}.",
            cause.argument,
        )
    if not retracing.causes:
        remedy = "Pass tensors, and the same objects on every call."
        yield Finding("retrace", "graph", f"{count}, though its arguments look alike.", remedy)


def _change(cure: str, causes: Sequence[Cause], seen: Observation) -> str:
    parts = cure.split("+")
    steps = []
    if parts[0].endswith("tensors"):
        dtype = ", tf.float32" if parts[0] == "float_tensors" else ""
        names = dict.fromkeys(c.argument for c in causes if c.property not in ("shape", "dtype"))
        steps.append("pass " + " and ".join(f"tf.constant({name}{dtype})" for name in names))
    if "signature" in parts:
        steps.append(f"use @tf.function(input_signature={seen.signature})")
    if "relaxed" in parts:
        steps.append("use @tf.function(reduce_retracing=True)")
    text = ", and ".join(steps)
    return f"{text[0].upper()}{text[1:]}."


def _gain(cure: str, record: Record, seen: Observation) -> str:
    traces = seen.traces
    gain = ratio(arm_in(record, "graph"), arm_in(record, cure), "as_called_s")
    speedup = ratio(arm_in(record, "eager"), arm_in(record, cure))
    return (
        f"Measured: {traces} trace{'s' * (traces != 1)} and the same results; your calls run at "
        f"{units.times_with_bounds(gain)} the speed of plain tf.function, and once warm at "
        f"{units.times_with_bounds(speedup)} that of eager."
    )
