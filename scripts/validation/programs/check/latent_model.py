import tensorflow as tf

tf.keras.utils.set_random_seed(3)
layers = tf.keras.layers
encoder = tf.keras.Sequential([tf.keras.Input([10]), layers.Dense(16, "tanh"), layers.Dense(4)])
decoder = tf.keras.Sequential([tf.keras.Input([2]), layers.GaussianNoise(0.1), layers.Dense(10)])
optimizer = tf.keras.optimizers.RMSprop(0.01)


def step(x):
    with tf.GradientTape() as tape:
        mean, log_variance = tf.split(encoder(x), 2, axis=1)
        code = mean + tf.exp(log_variance / 2) * tf.random.normal(tf.shape(mean))
        logits = decoder(code, training=True)
        divergence = tf.reduce_mean(tf.exp(log_variance) + mean**2 - 1 - log_variance) / 2
        loss = tf.reduce_mean(tf.square(logits - x)) + divergence
    weights = encoder.trainable_variables + decoder.trainable_variables
    optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
    return {"loss": loss, "sample": tf.random.categorical(logits, 1)}


def inputs():
    return [(tf.random.stateless_normal([12, 10], [i, 2]),) for i in range(8)]
