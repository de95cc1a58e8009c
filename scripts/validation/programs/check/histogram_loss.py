import numpy as np
import tensorflow as tf


def balanced(errors):
    cutoff = np.percentile(errors, 80)
    return tf.minimum(errors, tf.cast(cutoff, tf.float32))


def step(predicted, wanted):
    return tf.reduce_mean(balanced(tf.abs(predicted - wanted)))


def inputs():
    return [(tf.random.stateless_normal([50], [i, 1]), tf.zeros([50])) for i in range(8)]
