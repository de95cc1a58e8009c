"""A train step with a decaying learning rate. Try `tfspeedup check examples/descent.py:step`."""

import tensorflow as tf

kernel = tf.Variable(tf.eye(8))


def step(x: tf.Tensor, rate: float) -> tf.Tensor:
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(tf.tanh(x @ kernel)))
    kernel.assign_sub(rate * tape.gradient(loss, kernel))
    return loss


def inputs() -> list[tuple[tf.Tensor, float]]:
    return [(tf.random.normal([4, 8]), 0.5**number) for number in range(1, 9)]
