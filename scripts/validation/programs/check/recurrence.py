import tensorflow as tf

recurrent = tf.Variable(tf.random.stateless_normal([6, 6], [8, 1]) / 3)


def step(sequence):
    state = tf.zeros([2, 6])
    outputs = []
    for t in tf.range(tf.shape(sequence)[0]):
        state = tf.tanh(sequence[t] + state @ recurrent)
        outputs.append(state)
    return tf.stack(outputs)


def inputs():
    return [(tf.random.stateless_normal([7, 2, 6], [i, 3]),) for i in range(8)]
