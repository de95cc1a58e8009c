import tensorflow as tf


def step(update):
    length = tf.norm(update)
    if length > 1.0:
        shrink = 1.0 / length
    elif length <= 1.0:
        shrink = tf.ones([])
    return update * shrink


def inputs():
    return [(0.15 * (i + 1) * tf.random.stateless_normal([5], [i, 4]),) for i in range(8)]
