import tensorflow as tf

generator = tf.random.Generator.from_seed(31)
walkers = tf.Variable(tf.zeros([64, 2]))


def log_density(points):
    return -tf.reduce_sum(tf.math.log1p(tf.square(points)), axis=1)


def step(width):
    points = walkers.read_value()
    moved = tf.zeros([64])
    for _ in range(5):
        proposed = points + width * generator.normal([64, 2])
        odds = log_density(proposed) - log_density(points)
        accepted = tf.math.log(generator.uniform([64])) < odds
        points = tf.where(accepted[:, None], proposed, points)
        moved += tf.cast(accepted, tf.float32)
    walkers.assign(points)
    return points, tf.reduce_mean(moved) / 5


def inputs():
    return [(tf.constant(0.5 + 0.1 * i),) for i in range(8)]
