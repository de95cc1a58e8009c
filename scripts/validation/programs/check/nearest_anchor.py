import functools

import tensorflow as tf

anchors = tf.random.stateless_normal([256, 256], [4, 4]).numpy()


@functools.cache
def compiled(function):
    return tf.function(function)


def step(query):
    return compiled(lambda rows: tf.reduce_max(rows @ anchors, axis=1))(query)


def inputs():
    return [(tf.random.stateless_normal([2, 256], [i, 7]),) for i in range(16)]
