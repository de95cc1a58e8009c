import tensorflow as tf

filters = tf.random.stateless_normal([8, 8], [9, 2])


@tf.function(input_signature=[tf.TensorSpec([None, 8])], jit_compile=True)
def step(frames):
    return tf.reduce_logsumexp(tf.tanh(frames @ filters), axis=0)


def inputs():
    return [(tf.random.stateless_normal([5 + 3 * i, 8], [i, 1]),) for i in range(12)]
