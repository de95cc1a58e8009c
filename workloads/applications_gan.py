"""DCGAN for colour images of 64 by 64."""

from __future__ import annotations

import tensorflow as tf
from _applications import BATCH_SEEDS, calm_batch_norms, steady_adam
from _shared import normal

from tfspeedup import Case, workload

layers = tf.keras.layers

NOISE_WIDTH = 100
IMAGE = [64, 64, 3]


def dcgan_generator() -> tf.keras.Model:
    stack = [layers.Dense(4 * 4 * 512, use_bias=False), layers.Reshape([4, 4, 512])]
    for filters in (256, 128, 64, 3):
        stack += [
            layers.BatchNormalization(),
            layers.ReLU(),
            layers.Conv2DTranspose(filters, 4, strides=2, padding="same", use_bias=False),
        ]
    return tf.keras.Sequential([tf.keras.Input([NOISE_WIDTH]), *stack, layers.Activation("tanh")])


def dcgan_discriminator() -> tf.keras.Model:
    # The bias keeps this layer clear of the kink, as calm_batch_norms does for the others.
    first = layers.Conv2D(64, 4, strides=2, padding="same", bias_initializer="ones")
    stack = [first, layers.LeakyReLU(0.2)]
    for filters in (128, 256, 512):
        stack += [
            layers.Conv2D(filters, 4, strides=2, padding="same", use_bias=False),
            layers.BatchNormalization(),
            layers.LeakyReLU(0.2),
        ]
    return tf.keras.Sequential([tf.keras.Input(IMAGE), *stack, layers.Flatten(), layers.Dense(1)])


def verdict_loss(logits: tf.Tensor, label: float) -> tf.Tensor:
    labels = tf.fill(logits.shape, label)
    return tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(labels, logits))


@workload(batch=[4, 16, 128], parallel=True)
def dcgan_training(batch: int) -> Case:
    """What does a train step of DCGAN gain, with two networks and two optimizers?"""
    generator, discriminator = dcgan_generator(), dcgan_discriminator()
    calm_batch_norms(generator)
    calm_batch_norms(discriminator)
    generator_optimizer = steady_adam(2e-4, beta_1=0.5)
    generator_optimizer.build(generator.trainable_variables)
    discriminator_optimizer = steady_adam(2e-4, beta_1=0.5)
    discriminator_optimizer.build(discriminator.trainable_variables)

    def step(images: tf.Tensor, noise: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        with tf.GradientTape(persistent=True) as tape:
            on_real = discriminator(images, training=True)
            on_fake = discriminator(generator(noise, training=True), training=True)
            generator_loss = verdict_loss(on_fake, 1.0)
            discriminator_loss = verdict_loss(on_real, 0.9) + verdict_loss(on_fake, 0.0)
        for_generator = tape.gradient(generator_loss, generator.trainable_variables)
        for_discriminator = tape.gradient(discriminator_loss, discriminator.trainable_variables)
        generator_optimizer.apply_gradients(zip(for_generator, generator.trainable_variables))
        discriminator_optimizer.apply_gradients(
            zip(for_discriminator, discriminator.trainable_variables)
        )
        return generator_loss, discriminator_loss

    inputs = [
        (tf.tanh(normal([batch, *IMAGE], seed)), normal([batch, NOISE_WIDTH], seed + 100))
        for seed in BATCH_SEEDS
    ]
    return Case(step, inputs, traces=1)
