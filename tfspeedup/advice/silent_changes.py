"""Finds results that change, and Python effects that stop, once a function is traced."""

from collections.abc import Iterator

from tfspeedup.advice.findings import Finding
from tfspeedup.observations import Observation
from tfspeedup.records import Arm

FROZEN = {
    "random": (
        "Random numbers from `{}` are drawn once, while tracing, and then reused.",
        "Draw them with tf.random, or outside the function and pass them in.",
    ),
    "clock": (
        "`{}` is read once, while tracing, and then frozen.",
        "Read it outside the function and pass it in as a tensor, or use tf.timestamp().",
    ),
}
DROPPED = {
    "state": (
        "`{}` changes on eager calls, but in a graph only while tracing.",
        "Return the value and store it in the caller, or keep it in a tf.Variable.",
    ),
    "output": (
        "Output from {} appears on eager calls, but in a graph only while tracing.",
        "Use tf.print or tf.summary, or move it to the caller.",
    ),
}
XLA_REMEDY = (
    "Leave out jit_compile=True: XLA drops run-time checks, and computes some ops its own way."
)
GRAPH_REMEDY = (
    "Python runs only while tracing: keep whatever changes between calls in a tf.Variable or an "
    "argument, and let no result depend on tf.executing_eagerly() or on catching an op's error."
)


def lost_effects(eager: Observation, graph: Observation) -> dict[str, str]:
    """The kind of each, by name. A call that traces runs its Python, so set-up is never lost."""
    return {
        name: kind
        for expected, found in zip(eager.calls, graph.calls, strict=False)
        if not found.traces and not found.failure
        for name, kind in expected.effects.items()
        if name not in found.effects
    }


def graph_findings(arm: Arm, eager: Observation, graph: Observation) -> Iterator[Finding]:
    """`graph` may be the trial of a cure for retracing, which would otherwise hide these."""
    lost = lost_effects(eager, graph)
    for name, kind in lost.items():
        if kind in DROPPED:
            yield Finding("side-effect", "graph", DROPPED[kind][0].format(name), DROPPED[kind][1])
    frozen = [(name, kind) for name, kind in lost.items() if kind in FROZEN]
    differs = f"It differs from eager: {arm.reason}. " if arm.status == "differs" else ""
    for name, kind in frozen:
        yield Finding("differs", "graph", differs + FROZEN[kind][0].format(name), FROZEN[kind][1])
    if differs and not frozen:
        changed = {name for call in eager.calls[1:] for name in call.changed_between}
        names = ", ".join(f"`{name}`" for name in sorted(changed)[:4])
        hint = f"A graph keeps the first value of {names}, which changes between calls."
        yield Finding("differs", "graph", (differs + hint * bool(names)).strip(), GRAPH_REMEDY)


def xla_findings(graph: Arm, xla: Arm) -> Iterator[Finding]:
    if xla.status == "differs" and graph.status != "differs":
        yield Finding("differs", "xla", f"It differs from eager: {xla.reason}.", XLA_REMEDY)
