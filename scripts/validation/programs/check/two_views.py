import tensorflow as tf

SEED = 11
tf.random.set_seed(SEED)
encoder = tf.Variable(tf.random.stateless_normal([10, 6], [1, 2]) / 3)


def view(x):
    return tf.tanh((x + tf.random.normal([128, 10], seed=SEED)) @ encoder)


def step(x):
    return tf.reduce_mean(tf.square(view(x) - view(x)))


def inputs():
    return [(tf.random.stateless_normal([128, 10], [i, 9]),) for i in range(8)]
