import tensorflow as tf


class Pooler(tf.Module):
    @tf.function
    def __call__(self, activations):
        return tf.reduce_mean(tf.nn.relu(activations), axis=0)


pool = Pooler()


def step(scores):
    confident = tf.boolean_mask(scores, scores[:, 0] > 0)
    return pool(confident)


def inputs():
    for i in range(10):
        signs = tf.where(tf.range(16) < i + 3, 1.0, -1.0)[:, None]
        yield (signs * tf.random.stateless_uniform([16, 5], [i, 1], 0.1, 1.0),)
