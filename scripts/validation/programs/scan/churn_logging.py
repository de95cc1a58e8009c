import logging
import sys

import numpy as np
import tensorflow as tf

logging.basicConfig(stream=sys.stdout, format="%(message)s")
log = logging.getLogger("churn")
log.setLevel(logging.INFO)

tf.keras.utils.set_random_seed(12)
customers = np.random.normal(size=(40, 48, 10)).astype("float32")
left = (customers[..., :1] * customers[..., 1:2] + customers[..., 2:3] > 0).astype("float32")

model = tf.keras.Sequential(
    [tf.keras.Input([10]), tf.keras.layers.Dense(24, "tanh"), tf.keras.layers.Dense(1, "sigmoid")]
)
optimizer = tf.keras.optimizers.Adam(0.01)
mean_loss = tf.keras.metrics.Mean()
squared_error = tf.keras.metrics.MeanSquaredError()
steps_done = 0


def optimize(x, y):
    with tf.GradientTape() as tape:
        predicted = model(x, training=True)
        loss = tf.reduce_mean(tf.keras.losses.binary_crossentropy(y, predicted))
    gradients, norm = tf.clip_by_global_norm(tape.gradient(loss, model.trainable_weights), 1.0)
    optimizer.apply_gradients(zip(gradients, model.trainable_weights))
    mean_loss.update_state(loss)
    squared_error.update_state(y, predicted)
    return norm


def train_step(x, y):
    global steps_done
    norm = optimize(x, y)
    steps_done += 1
    if steps_done % 80 == 0:
        log.info("step %d: loss %.4f, gradient norm %.4f", steps_done, mean_loss.result(), norm)


for epoch in range(6):
    mean_loss.reset_state()
    squared_error.reset_state()
    for x, y in zip(customers, left):
        train_step(x, y)
print(f"{steps_done} steps, Brier score {squared_error.result():.4f}")
