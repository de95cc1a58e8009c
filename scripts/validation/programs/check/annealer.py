import functools

import tensorflow as tf


def with_scope(function):
    @functools.wraps(function)
    def scoped(*args, **kwargs):
        with tf.name_scope(function.__name__):
            return function(*args, **kwargs)

    return scoped


@with_scope
@tf.function
def step(energies, iteration):
    heat = 10.0 / (1.0 + tf.cast(iteration, tf.float32))
    return tf.reduce_sum(tf.nn.softmax(-energies / heat) * energies)


def inputs():
    return [(tf.random.stateless_normal([20], [i, 6]), i) for i in range(10)]
