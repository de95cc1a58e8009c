import numpy as np
import tensorflow as tf

kernel = tf.Variable(tf.random.stateless_normal([16, 10], [2, 2]))
kept_units = np.ones(10, np.float32)


def step(x):
    hidden = tf.nn.dropout(tf.nn.softplus(x @ kernel), 0.2)
    return hidden, tf.reduce_sum(tf.abs(kernel) * kept_units)


def inputs():
    for i in range(8):
        yield (tf.random.stateless_normal([4, 16], [i, 6]),)
        kept_units[i] = 0.0
