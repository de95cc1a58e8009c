import tensorflow as tf


class GatedCell(tf.Module):
    def __init__(self, units):
        super().__init__()
        self.units = units
        self.kernel = tf.Variable(tf.random.normal([units + 1, 2 * units], stddev=0.3))
        self.bias = tf.Variable(tf.zeros([2 * units]))
        self.readout = tf.Variable(tf.random.normal([units, 1], stddev=0.3))

    def __call__(self, value, state):
        gate, candidate = tf.split(tf.concat([value, state], 1) @ self.kernel + self.bias, 2, 1)
        gate = tf.sigmoid(gate)
        return gate * state + (1 - gate) * tf.tanh(candidate)
