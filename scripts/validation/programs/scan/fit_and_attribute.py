import keras
import numpy as np
import tensorflow as tf

keras.utils.set_random_seed(9)
houses = np.random.normal(size=(1024, 6)).astype("float32")
prices = 2 * houses[:, :1] + np.tanh(houses[:, 1:2] * houses[:, 2:3])

model = keras.Sequential([keras.Input([6]), keras.layers.Dense(24, "tanh"), keras.layers.Dense(1)])
model.compile(optimizer=keras.optimizers.Adam(0.01), loss="mse")
history = model.fit(houses, prices, batch_size=64, epochs=6, verbose=0)
print(f"final loss {history.history['loss'][-1]:.4f}")


def integrated_gradients(house):
    path = tf.linspace(0.0, 1.0, 16)[:, None] * house
    with tf.GradientTape() as tape:
        tape.watch(path)
        predicted = model(path)
    gradients = tape.gradient(predicted, path)
    return house * tf.reduce_mean((gradients[1:] + gradients[:-1]) / 2, axis=0)


importance = np.mean([np.abs(integrated_gradients(house)) for house in houses[:450]], axis=0)
print("importance", " ".join(f"{value:.4f}" for value in importance))
