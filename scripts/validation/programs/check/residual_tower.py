import tensorflow as tf

WIDTHS = [4, 8, 12, 16, 20, 24, 28, 32, 36]
kernels = [
    tf.Variable(tf.random.stateless_normal([a, b], [a, b]) / a**0.5)
    for a, b in zip(WIDTHS, WIDTHS[1:])
]


@tf.function
def activate(x):
    return x * tf.sigmoid(1.7 * x)


def step(x, normalize):
    for kernel in kernels[:4]:
        x = activate(x @ kernel)
    for kernel in kernels[4:]:
        x = tf.tanh(x @ kernel)
    return tf.math.l2_normalize(x, axis=1) if normalize else x


def inputs():
    return [(tf.random.stateless_normal([6, 4], [i, 2]), i % 4 == 3) for i in range(12)]
