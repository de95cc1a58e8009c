import functools

import tensorflow as tf

table = tf.Variable(tf.random.stateless_normal([30, 8], [4, 1]))
blocks = tf.Variable(tf.random.stateless_normal([6, 8, 8], [4, 2]) / 3)
served = {"requests": 0}


def counted(function):
    @functools.wraps(function)
    def wrapper(tokens):
        served["requests"] += 1
        return function(tokens)

    return wrapper


@counted
@tf.function(input_signature=[tf.TensorSpec([None], tf.int32)])
def step(tokens):
    x = tf.gather(table, tokens)
    for i in range(6):
        x += tf.tanh(x @ blocks[i])
    return tf.reduce_mean(x, axis=0)


def inputs():
    return [(tf.range(length) * 11 % 30,) for length in range(3, 15)]
