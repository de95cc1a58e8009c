import numpy as np
import tensorflow as tf


class Config:
    sparsity = 0.0
    rate = 0.05


config = Config()
rng = np.random.default_rng(17)
signals = tf.constant(rng.normal(size=(96, 5)) @ rng.normal(size=(5, 16)) / 2, tf.float32)
encoder = tf.Variable(rng.normal(0, 0.2, (16, 24)), dtype=tf.float32)
decoder = tf.Variable(rng.normal(0, 0.2, (24, 16)), dtype=tf.float32)


def losses_and_gradients(batch):
    with tf.GradientTape(persistent=True) as tape:
        codes = tf.nn.softplus(batch @ encoder)
        error = tf.reduce_mean(tf.square(codes @ decoder - batch))
        activity = tf.reduce_mean(tf.math.log1p(tf.square(codes)))
    fit = tape.gradient(error, [encoder, decoder])
    return error, activity, fit, tape.gradient(activity, encoder)


def train_step(batch):
    error, activity, fit, shrink = losses_and_gradients(batch)
    encoder.assign_sub(config.rate * (fit[0] + config.sparsity * shrink))
    decoder.assign_sub(config.rate * fit[1])
    return error, activity


for step in range(1, 1201):
    if step == 800:
        config.sparsity = 2.0
    error, activity = train_step(signals)
    if step % 400 == 0:
        print(f"step {step}: error {error:.4f}, activity {activity:.4f}")
