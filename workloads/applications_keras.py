"""model.fit and model.predict, where the options of `compile` stand in for the decorator."""

from __future__ import annotations

import tensorflow as tf
from _applications import BATCH_SEEDS, steady_adam
from _shared import classifier, labelled_batch

from tfspeedup import Case, Mode, workload

PIXELS = 28 * 28
BATCHES = 64


def compiled_perceptron(form: str, mode: Mode) -> tf.keras.Model:
    """The 784-512-512-10 network of Keras's MNIST example."""
    model = classifier(PIXELS, 512, 512)
    optimizer = steady_adam(1e-3)
    optimizer.build(model.trainable_variables)
    model.compile(
        optimizer,
        tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        run_eagerly=mode.name == "eager",
        jit_compile=mode.name == "xla",
        steps_per_execution=16 if form == "sixteen_steps" else 1,
    )
    return model


def digit_datasets(batch: int) -> list[tuple[tf.data.Dataset]]:
    """Datasets, since Keras would build and trace a new one around arrays on every call."""
    tables = [labelled_batch([BATCHES * batch, PIXELS], seed) for seed in BATCH_SEEDS]
    return [(tf.data.Dataset.from_tensor_slices(table).batch(batch),) for table in tables]


@workload(
    batch=[32, 128, 512],
    modes={"one_step": ["eager", "graph", "xla"], "sixteen_steps": ["graph", "xla"]},
    parallel=True,
)
def keras_fit(batch: int, form: str, mode: Mode) -> Case:
    """What do run_eagerly, jit_compile and steps_per_execution do to 64 batches of model.fit?"""
    model = compiled_perceptron(form, mode)

    def epoch(dataset: tf.data.Dataset) -> float:
        return model.fit(dataset, shuffle=False, verbose=0).history["loss"][0]

    return Case(epoch, digit_datasets(batch), traces=1, decorated=True)


@workload(
    batch=[32, 128, 512],
    modes={"one_step": ["eager", "graph", "xla"], "sixteen_steps": ["graph", "xla"]},
    parallel=True,
)
def keras_predict(batch: int, form: str, mode: Mode) -> Case:
    """What do run_eagerly, jit_compile and steps_per_execution do to 64 batches of predict?"""
    model = compiled_perceptron(form, mode)

    def predict(dataset: tf.data.Dataset) -> tf.Tensor:
        return model.predict(dataset, verbose=0)

    return Case(predict, digit_datasets(batch), traces=1, decorated=True)
