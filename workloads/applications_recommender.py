"""DLRM with its layer sizes for Criteo's click logs, and each category hashed to 100,000 rows."""

from __future__ import annotations

from typing import Any

import tensorflow as tf
from _applications import inference_case, random_ids, training_case
from _shared import normal

from tfspeedup import Case, workload

layers = tf.keras.layers

NUMBERS = 13
CATEGORIES = 26
VECTORS = CATEGORIES + 1
TABLE_ROWS = 100_000
EMBEDDING_WIDTH = 16


def relu_stack(*widths: int) -> list[Any]:
    return [layers.Dense(width, "relu") for width in widths]


class Dlrm(tf.keras.Model):
    def __init__(self) -> None:
        super().__init__()
        self.tables = [layers.Embedding(TABLE_ROWS, EMBEDDING_WIDTH) for _ in range(CATEGORIES)]
        self.bottom = tf.keras.Sequential(relu_stack(512, 256, 64, EMBEDDING_WIDTH))
        self.top = tf.keras.Sequential([*relu_stack(512, 256), layers.Dense(1)])
        self.pairs = tf.constant([i * VECTORS + j for i in range(VECTORS) for j in range(i)])

    def call(self, features: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        numbers, categories = features
        dense = self.bottom(numbers)
        embedded = [table(ids) for table, ids in zip(self.tables, tf.unstack(categories, axis=1))]
        vectors = tf.stack([dense, *embedded], axis=1)
        products = tf.reshape(tf.matmul(vectors, vectors, transpose_b=True), [-1, VECTORS**2])
        return self.top(tf.concat([dense, tf.gather(products, self.pairs, axis=1)], axis=1))


def impressions(batch: int, seed: int) -> tuple[tf.Tensor, tf.Tensor]:
    return normal([batch, NUMBERS], seed), random_ids([batch, CATEGORIES], TABLE_ROWS, seed)


def dlrm() -> tf.keras.Model:
    model = Dlrm()
    model(impressions(1, seed=0))
    return model


def click_loss(logits: tf.Tensor, clicks: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(clicks, logits))


@workload(batch=[128, 2048, 16384], default=2048, parallel=True)
def recommender_inference(batch: int) -> Case:
    """What does inference gain with DLRM, a recommender with 26 large embedding tables?"""
    return inference_case(dlrm(), lambda seed: impressions(batch, seed), tf.sigmoid)


@workload(batch=[128, 2048, 16384], default=2048, parallel=True)
def recommender_training(batch: int) -> Case:
    """What does a train step of DLRM gain, with sparse updates to its 26 embedding tables?"""
    return training_case(
        dlrm(),
        tf.keras.optimizers.SGD(0.01),
        features=lambda seed: impressions(batch, seed),
        labels=lambda seed: tf.cast(random_ids([batch, 1], 2, seed), tf.float32),
        loss_of=click_loss,
    )
