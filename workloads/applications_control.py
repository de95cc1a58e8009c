"""Reinforcement learning: a simulator in Python, and a network that acts in it and learns."""

from __future__ import annotations

import numpy as np
import tensorflow as tf
from _applications import BATCH_SEEDS, steady_adam

from tfspeedup import Case, Mode, workload

layers = tf.keras.layers

ROLLOUT_STEPS = 32
DISCOUNT = 0.99


class CartPoles:
    """Several copies of the CartPole task. One that fails starts again."""

    def __init__(self, count: int) -> None:
        self.rng = np.random.default_rng(0)
        self.states = self.fresh_states(count)

    def fresh_states(self, count: int) -> np.ndarray:
        return self.rng.uniform(-0.05, 0.05, [count, 4]).astype(np.float32)

    def step(self, actions: np.ndarray) -> np.ndarray:
        """Push each cart left or right, and tell which poles still stand."""
        _, speed, angle, spin = self.states.T
        sin, cos = np.sin(angle), np.cos(angle)
        push = (np.where(actions, 10.0, -10.0) + 0.05 * spin**2 * sin) / 1.1
        spin_rate = (9.8 * sin - cos * push) / (0.5 * (4 / 3 - 0.1 * cos**2 / 1.1))
        rates = np.stack([speed, push - 0.05 * spin_rate * cos / 1.1, spin, spin_rate], axis=1)
        self.states = (self.states + 0.02 * rates).astype(np.float32)
        standing = (np.abs(self.states[:, 0]) < 2.4) & (np.abs(self.states[:, 2]) < 0.21)
        self.states[~standing] = self.fresh_states(int(np.sum(~standing)))
        return standing


def actor_and_critic() -> tf.keras.Model:
    state = tf.keras.Input([4])
    logits, value = (
        layers.Dense(outputs)(layers.Dense(64, "tanh")(layers.Dense(64, "tanh")(state)))
        for outputs in (2, 1)
    )
    return tf.keras.Model(state, [logits, value])


@workload(batch=[1, 16, 256], default=16, parallel=True)
def actor_critic(batch: int, mode: Mode) -> Case:
    """What does it gain to act for 32 steps in a batch of CartPole games, and then learn (A2C)?"""
    games = CartPoles(batch)
    model = actor_and_critic()
    optimizer = steady_adam(7e-4)
    optimizer.build(model.trainable_variables)

    @mode.decorate
    def act(states: tf.Tensor, gumbel_noise: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        # The noise is an argument, since XLA would draw other numbers than eager does.
        logits, values = model(states)
        return tf.argmax(logits + gumbel_noise, axis=1), values[:, 0]

    @mode.decorate
    def learn(states: tf.Tensor, actions: tf.Tensor, returns: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            logits, values = model(states)
            advantages = returns - values[:, 0]
            surprise = tf.nn.sparse_softmax_cross_entropy_with_logits(actions, logits)
            entropy = -tf.reduce_sum(tf.nn.softmax(logits) * tf.nn.log_softmax(logits), axis=1)
            loss = tf.reduce_mean(
                surprise * tf.stop_gradient(advantages) + 0.5 * advantages**2 - 0.01 * entropy
            )
        gradients, _ = tf.clip_by_global_norm(tape.gradient(loss, model.trainable_variables), 0.5)
        optimizer.apply_gradients(zip(gradients, model.trainable_variables))
        return loss

    def choose() -> tuple[tf.Tensor, tf.Tensor]:
        return act(games.states, games.rng.gumbel(size=[batch, 2]).astype(np.float32))

    def act_and_learn() -> tf.Tensor:
        states, actions, standing = [], [], []
        for _ in range(ROLLOUT_STEPS):
            states.append(games.states)
            actions.append(choose()[0].numpy())
            standing.append(games.step(actions[-1]))
        future = choose()[1].numpy()
        returns = np.empty([ROLLOUT_STEPS, batch], np.float32)
        for moment in reversed(range(ROLLOUT_STEPS)):
            future = returns[moment] = 1.0 + DISCOUNT * future * standing[moment]
        return learn(np.concatenate(states), np.concatenate(actions), returns.ravel())

    return Case(act_and_learn, [()] * len(BATCH_SEEDS), traces=2, decorated=True)
