"""Variables, objects, and where the decorator goes."""

from __future__ import annotations

from typing import Any

import tensorflow as tf
from _shared import CALLS, normal, tensor_calls, weights

from tfspeedup import Case, Mode, workload


def two_layers() -> Any:
    kernel = weights(16, 16)

    def step(x: tf.Tensor) -> tf.Tensor:
        return tf.nn.softmax(tf.tanh(x @ kernel) @ kernel)

    return step


@workload(modes={"made_before": ["eager", "graph"], "made_on_first_call": ["graph"]})
def lazy_variables(form: str) -> Case:
    """What does it cost to create variables on the first call, which traces twice?"""
    kernels = [weights(16, 16)] if form == "made_before" else []

    def step(x: tf.Tensor) -> tf.Tensor:
        if not kernels:
            kernels.append(weights(16, 16))
        return tf.tanh(x @ kernels[0])

    return Case(step, tensor_calls(8, 16), traces=1 if form == "made_before" else 2)


@workload(modes={"shared_function": ["eager", "graph"], "method": ["graph"]})
def method_per_instance(form: str, mode: Mode) -> Case:
    """What does a decorated method cost, which is traced again for each instance?"""

    @mode.decorate
    def apply(kernel: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
        return tf.tanh(x @ kernel)

    class Layer:
        def __init__(self, seed: int) -> None:
            self.kernel = normal([16, 16], seed)

        @mode.decorate
        def apply(self, x: tf.Tensor) -> tf.Tensor:
            return tf.tanh(x @ self.kernel)

    def step(layer: Layer, x: tf.Tensor) -> tf.Tensor:
        return layer.apply(x) if form == "method" else apply(layer.kernel, x)

    inputs = [(Layer(seed), x) for seed, (x,) in enumerate(tensor_calls(8, 16))]
    return Case(step, inputs, traces=CALLS if form == "method" else 1, decorated=True)


@workload(
    variables=[1, 16, 128], default=16, modes={"captured": ["eager", "graph"], "passed": ["graph"]}
)
def variable_passing(variables: int, form: str) -> Case:
    """What does each variable add to a call when it is passed, against when it is captured?"""
    biases = [tf.Variable(normal([8], seed)) for seed in range(variables)]

    def passed(x: tf.Tensor, biases: list[tf.Variable]) -> tf.Tensor:
        return tf.add_n([x, *biases])

    if form == "passed":
        return Case(passed, [(x, biases) for (x,) in tensor_calls(8)], traces=1)
    return Case(lambda x: passed(x, biases), tensor_calls(8), traces=1)


@workload(modes=["eager", "graph", "concrete"])
def concrete_call() -> Case:
    """What does it save to call the concrete function, and skip the search for a trace?"""
    return Case(two_layers(), tensor_calls(8, 16), traces=1)


@workload(modes={"decorated_once": ["eager", "graph"], "rebuilt": ["graph"]})
def rebuilt_function(form: str, mode: Mode) -> Case:
    """What does it cost to call tf.function again on every call?"""
    plain = two_layers()
    calls = tensor_calls(8, 16)
    if form == "decorated_once":
        return Case(plain, calls, traces=1)
    return Case(lambda x: mode.decorate(plain)(x), calls, traces=CALLS, decorated=True)


@workload(modes={"caller_only": ["eager", "graph"], "helpers_only": ["graph"], "both": ["graph"]})
def library_style(form: str, mode: Mode) -> Case:
    """Should a library decorate every small helper, or leave it to the caller?"""
    helpers = [
        lambda x: x - tf.reduce_mean(x),
        lambda x: x / (tf.norm(x) + 1e-6),
        lambda x: tf.tanh(3.0 * x),
        lambda x: tf.clip_by_value(x, -0.5, 0.5),
    ]
    if form != "caller_only":
        helpers = [mode.decorate(helper) for helper in helpers]

    def caller(x: tf.Tensor) -> tf.Tensor:
        for helper in helpers:
            x = helper(x)
        return x

    step = caller if form == "helpers_only" else mode.decorate(caller)
    traces = len(helpers) if form == "helpers_only" else 1
    return Case(step, tensor_calls(8, 16), traces=traces, decorated=True)


@workload(modes=["eager", "graph", "forced_eager"])
def forced_eager() -> Case:
    """What does a decorated function cost under run_functions_eagerly(True)?"""
    return Case(two_layers(), tensor_calls(8, 16), traces=1)
