"""The ways to run a function, for the host and for workers. Names combine with "+"."""

from __future__ import annotations

from typing import Any, NamedTuple

# The options that each gives to tf.function. Workloads may ask for these.
WORKLOAD_MODES: dict[str, dict[str, Any]] = {
    "eager": {},
    "graph": {},
    "xla": {"jit_compile": True},
    "signature": {},
    "relaxed": {"reduce_retracing": True},
    "concrete": {},
    "no_autograph": {"autograph": False},
    "forced_eager": {},
}
# Only `check` asks for these. "edited" decorates the source, and the others change the calls.
# A dtype among them is that of the tensors which are made of Python's floats or integers.
FLOAT_DTYPES = ("float64", "float16", "bfloat16")
REMEDY_MODES: dict[str, dict[str, Any]] = {
    name: {} for name in ("tensors", "float_tensors", "fields", "int64", *FLOAT_DTYPES, "edited")
}


class Runner(NamedTuple):
    """A mode that runs the work by other means than a tf.function around the subject."""

    module: str
    """Its `prepare(subject, calls)` gives the callable and its calls, in a worker."""
    how_to_serve: str = ""
    """Only a rival runtime has this. `run` measures each of those for a saved model on a CPU."""


RUNNERS = {
    "replay": Runner("tfspeedup.worker.replay.calls"),
    "litert": Runner(
        "tfspeedup.worker.litert",
        "with LiteRT. Trace it at that batch size, with tf.function's get_concrete_function, and "
        "convert that with tf.lite.TFLiteConverter.from_concrete_functions([concrete]).convert()",
    ),
}
RIVAL_RUNTIMES = tuple(name for name, runner in RUNNERS.items() if runner.how_to_serve)
DEFAULT_MODES = ("eager", "graph", "xla")


def function_options(mode: str) -> dict[str, Any]:
    known = {**WORKLOAD_MODES, **REMEDY_MODES, **{name: {} for name in RUNNERS}}
    return {name: value for part in mode.split("+") for name, value in known[part].items()}


def runs_a_graph(mode: str) -> bool:
    return mode not in ("eager", "forced_eager")
