import tensorflow as tf

gravity = 1.0


def step(position, velocity):
    for _ in range(4):
        distance = tf.norm(position, axis=1, keepdims=True)
        velocity -= 0.05 * gravity * position / distance**3
        position += 0.05 * velocity
    return position, velocity


def inputs():
    global gravity
    position = tf.constant([[1.0, 0.2], [0.3, 1.5]], tf.float64)
    velocity = tf.constant([[0.1, 1.0], [-0.8, 0.2]], tf.float64)
    for i in range(8):
        gravity = 1.0 + 2e-7 * i
        yield position, velocity
