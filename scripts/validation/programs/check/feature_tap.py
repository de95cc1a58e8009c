import numpy as np
import tensorflow as tf

mixing = tf.random.stateless_normal([32, 512], [6, 1])
seen = []


def saturation(features):
    seen.append(features.copy())
    return np.float32(np.mean(np.abs(features) > 0.99))


def step(x):
    features = tf.tanh(x @ mixing)
    return tf.reduce_mean(features), tf.numpy_function(saturation, [features], tf.float32)


def inputs():
    return [(tf.random.stateless_normal([64, 32], [i, 2]),) for i in range(16)]
