import tensorflow as tf


def step(targets):
    guess = tf.ones_like(targets)
    trail = tf.TensorArray(tf.float32, size=12, element_shape=[6])
    for i in tf.range(12):
        guess = (guess + tf.abs(targets) / guess) / 2
        if i % 2 == 0:
            trail = trail.write(i, guess)
        else:
            trail = trail.write(i, -guess)
    roots = tf.where(targets < 0, float("nan"), guess)
    return roots, tf.math.log(tf.nn.relu(targets)), trail.stack()


def inputs():
    return [(tf.constant([2.0, -1.0, 9.0, 0.5, -4.0, 30.0]) * (i + 1),) for i in range(8)]
