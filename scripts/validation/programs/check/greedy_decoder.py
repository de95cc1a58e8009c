import tensorflow as tf

transitions = tf.random.stateless_normal([9, 9], [5, 5])


def step(prompt, count):
    tokens = prompt
    for _ in tf.range(count):
        following = tf.argmax(tf.gather(transitions, tokens[-1]), output_type=tf.int32)
        tokens = tf.concat([tokens, [following]], axis=0)
    return tokens


def inputs():
    return [(tf.constant([1, i]), tf.constant(5)) for i in range(8)]
