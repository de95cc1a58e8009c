"""Raissi's physics-informed network for Burgers' equation: eight layers of 20 units."""

from __future__ import annotations

import numpy as np
import tensorflow as tf
from _applications import BATCH_SEEDS, steady_adam

from tfspeedup import Case, workload

VISCOSITY = 0.01 / np.pi


def interior_points(count: int, seed: int) -> tuple[tf.Tensor, tf.Tensor]:
    t, x = np.random.default_rng(seed).uniform([0, -1], [1, 1], [count, 2]).T
    return tf.constant(t, tf.float32), tf.constant(x, tf.float32)


def boundary_points() -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Time, place and velocity: a sine wave at the start, and rest at both walls."""
    t = tf.concat([tf.zeros(50), tf.linspace(0.0, 1.0, 25), tf.linspace(0.0, 1.0, 25)], axis=0)
    x = tf.concat([tf.linspace(-1.0, 1.0, 50), -tf.ones(25), tf.ones(25)], axis=0)
    return t, x, -tf.sin(np.pi * x)


@workload(batch=[100, 1000, 10000], default=10000, parallel=True)
def pinn_training(batch: int) -> Case:
    """What does a train step of a physics-informed network gain, with its three nested tapes?"""
    hidden = [tf.keras.layers.Dense(20, "tanh") for _ in range(8)]
    model = tf.keras.Sequential([tf.keras.Input([2]), *hidden, tf.keras.layers.Dense(1)])
    optimizer = steady_adam(1e-3)
    optimizer.build(model.trainable_variables)
    boundary_t, boundary_x, boundary_u = boundary_points()

    def velocity(t: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
        return tf.squeeze(model(tf.stack([t, x], axis=1)), axis=1)

    def residual(t: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape(watch_accessed_variables=False) as outer:
            outer.watch(x)
            with tf.GradientTape(watch_accessed_variables=False) as inner:
                inner.watch([t, x])
                u = velocity(t, x)
            u_t, u_x = inner.gradient(u, [t, x])
        return u_t + u * u_x - VISCOSITY * outer.gradient(u_x, x)

    def step(t: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            misfit = velocity(boundary_t, boundary_x) - boundary_u
            loss = tf.reduce_mean(tf.square(misfit)) + tf.reduce_mean(tf.square(residual(t, x)))
        gradients = tape.gradient(loss, model.trainable_variables)
        optimizer.apply_gradients(zip(gradients, model.trainable_variables))
        return loss

    return Case(step, [interior_points(batch, seed) for seed in BATCH_SEEDS], traces=1)
