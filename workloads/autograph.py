"""Python control flow, which AutoGraph either turns into graph ops or runs while tracing."""

from __future__ import annotations

from typing import Any

import tensorflow as tf
from _shared import tensor_calls, weights

from tfspeedup import Case, workload


@workload(
    trips=[4, 32, 256], default=32, forms=["tf_range", "python_range"], modes=["eager", "graph"]
)
def loop_unrolling(trips: int, form: str) -> Case:
    """What does a Python range cost, which is copied into the graph, against tf.range?"""
    kernel = weights(16, 16)
    count = tf.range if form == "tf_range" else range

    def step(state: tf.Tensor) -> tf.Tensor:
        for _ in count(trips):
            state = tf.tanh(0.5 * state @ kernel + 0.1)
        return state

    return Case(step, tensor_calls(8, 16)[:4], traces=1)


@workload(forms=["tensor_array", "python_list"], modes=["eager", "graph"])
def collect_results(form: str) -> Case:
    """What does collecting a loop's results in a Python list cost, against a TensorArray?"""
    kernel = weights(16, 16)

    def tensor_array(state: tf.Tensor) -> tf.Tensor:
        states = tf.TensorArray(tf.float32, 32)
        for i in tf.range(32):
            state = tf.tanh(state @ kernel)
            states = states.write(i, state)
        return states.stack()

    def python_list(state: tf.Tensor) -> tf.Tensor:
        states = []
        for _ in range(32):
            state = tf.tanh(state @ kernel)
            states.append(state)
        return tf.stack(states)

    step = tensor_array if form == "tensor_array" else python_list
    return Case(step, tensor_calls(8, 16)[:4], traces=1)


@workload(forms=["python_value", "tensor"], modes=["eager", "graph"])
def conditional(form: str) -> Case:
    """What does `if` on a tensor cost, against `if` on a Python value that tracing settles?"""
    kernel = weights(16, 16)

    def step(x: tf.Tensor, squash: Any) -> tf.Tensor:
        if squash:
            return tf.tanh(x @ kernel)
        return x @ kernel

    flags = [tf.constant(flag) if form == "tensor" else flag for flag in (True, False)]
    inputs = [(x, flags[i % 2]) for i, (x,) in enumerate(tensor_calls(8, 16))]
    return Case(step, inputs, traces=1 if form == "tensor" else 2)


@workload(modes={"tf_range": ["eager", "graph", "xla"], "python_range": ["eager"]})
def early_exit(form: str) -> Case:
    """What does a loop gain that ends with `break` on a tensor?"""
    count = tf.range if form == "tf_range" else range

    def step(x: tf.Tensor) -> tf.Tensor:
        for _ in count(100):
            x *= 0.5
            if tf.reduce_max(x) < 1e-3:
                break
        return x

    return Case(step, [(x / tf.reduce_max(x),) for (x,) in tensor_calls(16)], traces=1)


@workload(modes=["eager", "graph", "no_autograph"])
def without_autograph() -> Case:
    """What does autograph=False save for a function that has no control flow?"""
    kernel = weights(16, 16)

    def normalise(x: tf.Tensor) -> tf.Tensor:
        return x * tf.math.rsqrt(tf.reduce_mean(x * x, axis=1, keepdims=True) + 1e-6)

    def step(x: tf.Tensor) -> tf.Tensor:
        return normalise(tf.tanh(normalise(x) @ kernel))

    return Case(step, tensor_calls(8, 16), traces=1)
