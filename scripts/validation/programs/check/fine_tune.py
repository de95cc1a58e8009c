import tensorflow as tf

tf.keras.utils.set_random_seed(5)
backbone = tf.keras.layers.Dense(12, "tanh")
model = tf.keras.Sequential([tf.keras.Input([6]), backbone, tf.keras.layers.Dense(1)])
backbone.trainable = False


def step(x, y):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(model(x) - y))
    weights = model.trainable_variables
    for weight, gradient in zip(weights, tape.gradient(loss, weights)):
        weight.assign_sub(0.1 * gradient)
    return loss


def inputs():
    for i in range(10):
        backbone.trainable = i >= 4
        x = tf.random.stateless_normal([24, 6], [i, 8])
        yield x, tf.sin(x[:, :1])
