import tensorflow as tf

projection = tf.random.stateless_normal([12, 5], [3, 1])


def step(x):
    tf.random.set_seed(2024)
    jitter = tf.random.normal([64, 12], stddev=0.5)
    return tf.reduce_mean(tf.nn.softplus((x + jitter) @ projection), axis=0)


def inputs():
    candidates = [tf.random.stateless_normal([12], [i, 4]) for i in range(4)]
    return [(x,) for x in candidates + candidates]
