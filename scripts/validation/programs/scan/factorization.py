import numpy as np
import tensorflow as tf

rng = np.random.RandomState(3)
ratings = (rng.randn(40, 3) @ rng.randn(3, 30)).astype(np.float32)
known = (rng.rand(40, 30) < 0.5).astype(np.float32)

users = tf.Variable(0.1 * rng.randn(40, 4).astype(np.float32))
items = tf.Variable(0.1 * rng.randn(4, 30).astype(np.float32))
offset = tf.Variable(0.0)
parameters = [users, items, offset]
velocities = [tf.Variable(tf.zeros_like(p)) for p in parameters]


def objective():
    errors = (tf.matmul(users, items) + offset - ratings) * known
    penalty = tf.nn.l2_loss(users) + tf.nn.l2_loss(items)
    return tf.reduce_sum(tf.square(errors)) / known.sum() + 1e-3 * penalty


def descend(gradients):
    for parameter, velocity, gradient in zip(parameters, velocities, gradients):
        velocity.assign(0.9 * velocity - 0.02 * tf.clip_by_norm(gradient, 1.0))
        parameter.assign_add(velocity)


for iteration in range(1, 751):
    with tf.GradientTape() as tape:
        loss = objective()
    descend(tape.gradient(loss, parameters))
    if iteration % 250 == 0:
        print("iteration %d, loss %.4f" % (iteration, loss.numpy()))

hidden_error = np.abs((users @ items + offset).numpy() - ratings)[known == 0].mean()
print("error on hidden ratings %.4f" % hidden_error)
