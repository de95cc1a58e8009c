import numpy as np
import tensorflow as tf


def diffuse(plate, source):
    for _ in range(4):
        around = tf.roll(plate, 1, 0) + tf.roll(plate, -1, 0)
        around += tf.roll(plate, 1, 1) + tf.roll(plate, -1, 1)
        plate = 0.99 * (plate + 0.2 * (around - 4 * plate)) + source
    return plate


def simulate(source):
    advance = tf.function(lambda plate, source: diffuse(plate, source))
    plate = tf.zeros_like(source)
    for _ in range(10):
        plate = advance(plate, source)
    return float(tf.reduce_max(plate))


rng = np.random.default_rng(2)
peaks = []
for design in range(60):
    heaters = (rng.random((24, 24)) < 0.03).astype("float32")
    peaks.append(simulate(tf.constant(heaters)))
print(f"coolest design {np.argmin(peaks)}: {min(peaks):.4f}; mean peak {np.mean(peaks):.4f}")
