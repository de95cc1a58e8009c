import tensorflow as tf


class Trainer:
    def __init__(self):
        self.model = tf.keras.Sequential(
            [tf.keras.Input([5]), tf.keras.layers.BatchNormalization(), tf.keras.layers.Dense(1)]
        )
        self.optimizer = tf.keras.optimizers.SGD(0.1, momentum=0.5)
        self.penalty = tf.Variable(0.0)
        self.average = tf.keras.metrics.Mean()
        self.epoch = 0
        self.messages = []


tf.keras.utils.set_random_seed(1)
trainer = Trainer()


def step(x, y):
    weights = trainer.model.trainable_variables
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(trainer.model(x, training=True) - y))
        loss += trainer.penalty * tf.add_n([tf.nn.l2_loss(weight) for weight in weights])
    trainer.optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
    trainer.average.update_state(loss)
    return trainer.average.result()


def inputs():
    for epoch in range(4):
        trainer.epoch = epoch
        trainer.messages.append(f"epoch {epoch}")
        trainer.optimizer.learning_rate = 0.1 / (1 + epoch)
        trainer.penalty.assign(0.01 * epoch)
        trainer.average.reset_state()
        for batch in range(3):
            x = tf.random.stateless_normal([16, 5], [epoch, batch])
            yield x, x[:, :1] - x[:, 1:2]
