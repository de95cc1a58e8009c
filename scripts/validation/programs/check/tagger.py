import tensorflow as tf

embeddings = tf.Variable(tf.random.stateless_normal([40, 8], [7, 1]))


def step(example, weights=None):
    vectors = tf.gather(embeddings, example["tokens"])
    starts, ends = example["spans"]
    scores = tf.reduce_sum(tf.gather(vectors, starts) * tf.gather(vectors, ends), axis=1)
    if weights is not None:
        scores *= weights
    return tf.reduce_mean(tf.nn.softplus(scores))


def inputs():
    for length in range(4, 16):
        starts = tf.range(length - 2)
        example = {"tokens": tf.range(length) * 7 % 40, "spans": (starts, starts + 2)}
        weights = tf.linspace(0.5, 1.5, length - 2) if length % 3 == 0 else None
        yield example, weights
