import tensorflow as tf


def step(samples):
    for _ in range(3):
        centred = samples - tf.reduce_mean(samples, axis=0)
        samples = centred / tf.sqrt(tf.reduce_mean(tf.square(centred), axis=0) + 1e-6)
    return samples, tf.reduce_mean(samples, axis=0), tf.math.reduce_variance(samples, axis=0) - 1


def inputs():
    return [(5.0 + 3.0 * tf.random.stateless_normal([300, 7], [i, 5]),) for i in range(8)]
