import numpy as np
import tensorflow as tf
from tensorflow import keras

keras.utils.set_random_seed(7)
rng = np.random.default_rng(7)
points = rng.normal(size=(1300, 12)).astype("float32")
labels = np.argmax(np.tanh(points) @ rng.normal(size=(12, 4)), axis=1).astype("int32")
train_data = tf.data.Dataset.from_tensor_slices((points[:1000], labels[:1000])).batch(32)
test_data = tf.data.Dataset.from_tensor_slices((points[1000:], labels[1000:])).batch(32)


class Classifier(keras.Model):
    def __init__(self):
        super().__init__()
        self.hidden = keras.layers.Dense(32, activation="tanh")
        self.dropout = keras.layers.Dropout(0.1, seed=1)
        self.head = keras.layers.Dense(4)

    def call(self, x, training=False):
        return self.head(self.dropout(self.hidden(x), training=training))


model = Classifier()
cross_entropy = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
optimizer = keras.optimizers.Adam(0.005)


def train_on(x, y):
    with tf.GradientTape() as tape:
        loss = cross_entropy(y, model(x, training=True))
    gradients = tape.gradient(loss, model.trainable_variables)
    optimizer.apply_gradients(zip(gradients, model.trainable_variables))
    return loss


def test_on(x, y):
    return cross_entropy(y, model(x))


for epoch in range(1, 7):
    train_loss = np.mean([train_on(x, y) for x, y in train_data])
    if epoch % 3 == 0:
        test_loss = np.mean([test_on(x, y) for x, y in test_data])
        print(f"epoch {epoch}: train {train_loss:.4f}, test {test_loss:.4f}")
