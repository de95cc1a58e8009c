"""Small Keras models. As they widen, kernels take over from Python and the speedup fades."""

from __future__ import annotations

import re
from typing import Any

import tensorflow as tf
from _shared import built_sgd, classifier, labelled_batch, normal, train_step, weights

from tfspeedup import Case, Mode, workload

layers = tf.keras.layers


def inference(model: tf.keras.Model, shape: list[int]) -> Case:
    def step(x: tf.Tensor) -> tf.Tensor:
        return model(x, training=False)

    return Case(step, [(normal(shape, seed),) for seed in range(3)], traces=1)


def training(model: tf.keras.Model, shape: list[int]) -> Case:
    inputs = [labelled_batch(shape, seed) for seed in range(3)]
    return Case(train_step(model, built_sgd(model)), inputs, traces=1)


def cnn(filters: int) -> tf.keras.Model:
    return tf.keras.Sequential(
        [
            tf.keras.Input([16, 16, 3]),
            layers.Conv2D(filters, 3, activation="tanh"),
            layers.Conv2D(filters, 3, activation="tanh"),
            layers.GlobalAveragePooling2D(),
            layers.Dense(10),
        ]
    )


class Decoder(tf.keras.Model):
    """Feeds each step's output back in as the next step's input."""

    def __init__(self, units: int) -> None:
        super().__init__()
        self.cell = layers.GRUCell(units)
        self.head = layers.Dense(10)

    def call(self, state: tf.Tensor) -> tf.Tensor:
        logits = self.head(state)
        for _ in range(4):
            state, _ = self.cell(tf.nn.softmax(logits), [state])
            logits = self.head(state)
        return logits


def decoder(units: int) -> tf.keras.Model:
    model = Decoder(units)
    model(tf.zeros([1, units]))
    return model


def transformer_block(width: int) -> tf.keras.Model:
    tokens = tf.keras.Input([16, width])
    attended = layers.MultiHeadAttention(num_heads=2, key_dim=width // 2)(tokens, tokens)
    x = layers.LayerNormalization()(tokens + attended)
    x = layers.LayerNormalization()(x + layers.Dense(width)(layers.Dense(2 * width, "tanh")(x)))
    return tf.keras.Model(tokens, layers.Dense(10)(layers.GlobalAveragePooling1D()(x)))


@workload(width=[32, 256, 2048], quick=True)
def mlp_inference(width: int) -> Case:
    """What does inference with a three-layer perceptron gain?"""
    return inference(classifier(64, width, width), [64, 64])


@workload(width=[32, 256, 2048])
def mlp_training(width: int) -> Case:
    """What does a train step of a three-layer perceptron gain?"""
    return training(classifier(64, width, width), [64, 64])


@workload(filters=[8, 32, 128])
def cnn_inference(filters: int) -> Case:
    """What does inference with a small convolutional network gain?"""
    return inference(cnn(filters), [16, 16, 16, 3])


@workload(filters=[8, 32, 128])
def cnn_training(filters: int) -> Case:
    """What does a train step of a small convolutional network gain?"""
    return training(cnn(filters), [16, 16, 16, 3])


@workload(units=[32, 256, 1024])
def decoder_inference(units: int) -> Case:
    """What does decoding a sequence with a GRU cell gain?"""
    return inference(decoder(units), [32, units])


@workload(units=[32, 256, 1024])
def decoder_training(units: int) -> Case:
    """What does a train step of a GRU sequence decoder gain?"""
    return training(decoder(units), [32, units])


@workload(width=[32, 128, 512])
def transformer_inference(width: int) -> Case:
    """What does inference with a transformer block gain?"""
    return inference(transformer_block(width), [16, 16, width])


@workload(width=[32, 128, 512])
def transformer_training(width: int) -> Case:
    """What does a train step of a transformer block gain?"""
    return training(transformer_block(width), [16, 16, width])


@workload(modes=["eager", "graph"], parallel=True)
def parallel_branches() -> Case:
    """What does a graph gain by running independent branches at the same time?"""
    kernels = [weights(192, 192, seed) + 4 * tf.eye(192) for seed in range(4)]

    def step(x: tf.Tensor) -> tf.Tensor:
        # A solve uses one thread, so only the graph's scheduling can use a second core.
        return tf.add_n([tf.linalg.solve(kernel, x) for kernel in kernels])

    return Case(step, [(normal([192, 16], seed),) for seed in range(3)], traces=1)


@workload(baseline="graph")
def train_on_batch(mode: Mode) -> Case:
    """What does Keras's train_on_batch gain from the graph that it builds by default?

    eager: model.compile(..., run_eagerly=True)
    graph: model.compile(...) with its defaults
    xla: model.compile(..., jit_compile=True)
    """
    model = classifier(64, 32, 32)
    model.compile(
        built_sgd(model),
        tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        run_eagerly=mode.name == "eager",
        jit_compile=mode.name == "xla",
    )
    inputs: Any = [labelled_batch([64, 64], seed) for seed in range(3)]
    # Keras 3.0 to 3.6 hand their graph a new generator on each call, and so trace on each call.
    retraces = hasattr(tf.keras, "version") and re.match(r"3\.[0-6]\.", tf.keras.version())
    return Case(model.train_on_batch, inputs, traces=len(inputs) if retraces else 1, decorated=True)
