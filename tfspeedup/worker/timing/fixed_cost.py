"""The least that a call of a graph costs on this machine."""

import functools
import statistics
import timeit

import tensorflow as tf


@functools.cache
def fixed_cost_s() -> float:
    """Time a graph that does next to nothing."""
    call = functools.partial(tf.function(lambda x: -x, autograph=False), tf.constant(1.0))
    return statistics.median(timeit.repeat(call, number=10, repeat=9)) / 10
