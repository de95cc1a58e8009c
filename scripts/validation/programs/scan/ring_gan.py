import numpy as np
import tensorflow as tf
from tensorflow.keras import Input, Sequential, layers, losses, optimizers

BATCH, LATENT, STEPS = 64, 4, 100


def sample_ring(rng):
    angles = rng.uniform(0, 2 * np.pi, BATCH)
    return np.stack([1 + np.cos(angles), np.sin(angles)], axis=1).astype("float32")


class GAN:
    def __init__(self):
        self.generator = Sequential([Input([LATENT]), layers.Dense(16, "tanh"), layers.Dense(2)])
        self.critic = Sequential([Input([2]), layers.Dense(16, "tanh"), layers.Dense(1)])
        self.generator_optimizer = optimizers.Adam(1e-3, beta_1=0.5)
        self.critic_optimizer = optimizers.Adam(2e-3, beta_1=0.5)
        self.bce = losses.BinaryCrossentropy(from_logits=True)

    def train_critic(self, real, noise):
        with tf.GradientTape() as tape:
            on_real, on_fake = self.critic(real), self.critic(self.generator(noise))
            loss = self.bce(tf.ones_like(on_real), on_real)
            loss += self.bce(tf.zeros_like(on_fake), on_fake)
        weights = self.critic.trainable_weights
        self.critic_optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
        return loss

    def train_generator(self, noise):
        with tf.GradientTape() as tape:
            on_fake = self.critic(self.generator(noise))
            loss = self.bce(tf.ones_like(on_fake), on_fake)
        weights = self.generator.trainable_weights
        self.generator_optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
        return loss

    def train_round(self, real):
        critic_loss = self.train_critic(real, tf.random.normal([BATCH, LATENT]))
        return critic_loss, self.train_generator(tf.random.normal([BATCH, LATENT]))


def main():
    tf.keras.utils.set_random_seed(21)
    rng = np.random.default_rng(21)
    gan = GAN()
    for step in range(1, STEPS + 1):
        critic_loss, generator_loss = gan.train_round(sample_ring(rng))
        if step % 50 == 0:
            print(f"step {step}: critic {critic_loss:.4f}, generator {generator_loss:.4f}")
    centre = gan.generator(rng.normal(size=(500, LATENT)).astype("float32")).numpy().mean(axis=0)
    print(f"centre {centre[0]:.4f} {centre[1]:.4f}")


if __name__ == "__main__":
    main()
