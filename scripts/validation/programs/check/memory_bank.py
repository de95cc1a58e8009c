import tensorflow as tf

SLOTS = 48
bank = tf.Variable(tf.zeros([SLOTS, 64, 256]))
cursor = tf.Variable(0)
lift = tf.random.stateless_normal([16, 256], [2, 8]) / 4


def step(x):
    keys = tf.math.l2_normalize(tf.tanh(x @ lift), axis=1)
    previous = tf.gather(bank, (cursor + SLOTS - 1) % SLOTS)
    similarity = tf.matmul(keys, previous, transpose_b=True)
    bank.scatter_nd_update([[cursor % SLOTS]], keys[None])
    cursor.assign_add(1)
    return tf.reduce_mean(tf.reduce_logsumexp(similarity / 0.2, axis=1))


def inputs():
    return [(tf.random.stateless_normal([64, 16], [i, 4]),) for i in range(24)]
