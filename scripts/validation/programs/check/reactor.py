import tensorflow as tf


class Vessel:
    def __init__(self):
        self.impurity_rate = 1e-9


vessel = Vessel()


def step(readings):
    pressure = 101325.0 * (1.0 + tf.reduce_mean(tf.square(readings)))
    temperature = 293.0 + tf.reduce_max(readings)
    impurity = vessel.impurity_rate * tf.reduce_sum(tf.abs(readings))
    return {"state": tf.stack([pressure, temperature, impurity]), "count": tf.size(readings)}


def inputs():
    for i in range(8):
        vessel.impurity_rate = 1e-9 * (1 + i)
        yield (tf.random.stateless_uniform([6], [i, 3]),)
