import tensorflow as tf

WORDS = ["good", "bad", "plot", "slow", "great", "cast"]
vocabulary = tf.lookup.StaticHashTable(
    tf.lookup.KeyValueTensorInitializer(WORDS, tf.range(1, 7, dtype=tf.int64)), 0
)
sentiment = tf.Variable([0.0, 1.0, -1.0, 0.1, -0.5, 2.0, 0.2])


def step(reviews):
    words = tf.strings.split(tf.strings.lower(reviews))
    ids = tf.ragged.map_flat_values(vocabulary.lookup, words)
    score = tf.reduce_mean(tf.gather(sentiment, ids), axis=1)
    return {"words": words, "ids": ids.to_sparse(), "label": tf.where(score > 0, "up", "down")}


def inputs():
    for i in range(8):
        reviews = [" ".join((WORDS * 4)[i + j : 2 * i + 2 * j + 1]).title() for j in range(3)]
        yield (tf.constant(reviews),)
