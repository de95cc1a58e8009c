import tensorflow as tf


class Learner:
    def __init__(self, cell):
        self.cell = cell

    def loss(self, past, future):
        state = tf.zeros([past.shape[0], self.cell.units])
        for value in tf.unstack(past, axis=1):
            state = self.cell(value[:, None], state)
        return tf.reduce_mean(tf.square(state @ self.cell.readout - future))

    def update(self, past, future, rate):
        with tf.GradientTape() as tape:
            loss = self.loss(past, future)
        weights = self.cell.trainable_variables
        for weight, gradient in zip(weights, tape.gradient(loss, weights)):
            weight.assign_sub(rate * gradient)
        return loss
