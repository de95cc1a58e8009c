import tensorflow as tf

projections = tf.cast(tf.random.stateless_normal([3, 3, 16, 16], [1, 7]) / 4, tf.float16)
visible = tf.sequence_mask(tf.range(1, 11), 10)


def step(tokens):
    x = tf.cast(tokens, tf.float16)
    for block in range(3):
        query, key, value = (x @ projections[block, i] for i in range(3))
        scores = tf.where(visible, query @ tf.transpose(key) / 4, tf.float16.min)
        x = x * 0.7 + tf.nn.softmax(scores) @ value * 0.3
    return tf.cast(x, tf.float32), tf.cast(scores, tf.float32)


def inputs():
    return [(tf.random.stateless_normal([10, 16], [i, 3]),) for i in range(8)]
