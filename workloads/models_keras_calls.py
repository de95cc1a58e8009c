"""Keras's ways to predict and to train, which differ in what they set up on each call."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import tensorflow as tf
from _shared import built_sgd, classifier, labelled_batch, normal

from tfspeedup import Case, Mode, workload

FEATURES = 64
EPOCH_BATCH = 32
EPOCH_STEPS = 64


def compiled_classifier(mode: Mode, steps_per_execution: int = 1) -> tf.keras.Model:
    model = classifier(FEATURES, 32, 32)
    model.compile(
        built_sgd(model),
        tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        run_eagerly=mode.name == "eager",
        jit_compile=False,
        steps_per_execution=steps_per_execution,
    )
    return model


def single_rows() -> list[tuple[np.ndarray]]:
    return [(normal([1, FEATURES], seed).numpy(),) for seed in range(3)]


def row_by_predict_on_batch(mode: Mode) -> Case:
    model = compiled_classifier(mode)
    return Case(model.predict_on_batch, single_rows(), traces=1, decorated=True)


def row_by_predict(mode: Mode) -> Case:
    model = compiled_classifier(mode)

    def step(row: np.ndarray) -> np.ndarray:
        return model.predict(row, verbose=0)

    # Each call builds a tf.data pipeline, and how many functions that traces depends on Keras.
    return Case(step, single_rows(), decorated=True)


def row_by_calling_the_model(mode: Mode) -> Case:
    model = compiled_classifier(mode)

    @mode.decorate
    def forward(row: tf.Tensor) -> tf.Tensor:
        return model(row, training=False)

    def step(row: np.ndarray) -> np.ndarray:
        return forward(row).numpy()

    return Case(step, single_rows(), traces=1, decorated=True)


@workload(
    modes={
        "predict_on_batch": ["eager", "graph"],
        "predict": ["graph"],
        "call": ["eager", "graph"],
    },
    baseline="predict, graph",
)
def predict_one_row(form: str, mode: Mode) -> Case:
    """What does model.predict cost for one row, against predict_on_batch or calling the model?

    predict_on_batch: predict_on_batch
    predict: model.predict
    call: a plain call of the model
    predict_on_batch, eager: model.predict_on_batch(x) after model.compile(..., run_eagerly=True)
    predict_on_batch, graph: model.predict_on_batch(x)
    predict, graph: model.predict(x)
    call, eager: model(x, training=False)
    call, graph: tf.function around model(x, training=False)
    """
    forms = {
        "predict_on_batch": row_by_predict_on_batch,
        "predict": row_by_predict,
        "call": row_by_calling_the_model,
    }
    return forms[form](mode)


def numpy_batches() -> list[Any]:
    batches = [labelled_batch([64, FEATURES], seed) for seed in range(3)]
    return [(x.numpy(), y.numpy()) for x, y in batches]


def step_by_train_on_batch(mode: Mode) -> Case:
    model = compiled_classifier(mode)

    def step(x: np.ndarray, y: np.ndarray) -> float:
        # Keras 3 would otherwise return the mean loss of all steps so far.
        model.reset_metrics()
        return float(model.train_on_batch(x, y))

    batches = numpy_batches()
    # Keras 3.0 to 3.6 hand their graph a new generator on each call, and so trace on each call.
    retraces = hasattr(tf.keras, "version") and re.match(r"3\.[0-6]\.", tf.keras.version())
    return Case(step, batches, traces=len(batches) if retraces else 1, decorated=True)


def step_by_fit(mode: Mode) -> Case:
    model = compiled_classifier(mode)

    def step(x: np.ndarray, y: np.ndarray) -> float:
        return model.fit(x, y, batch_size=len(x), shuffle=False, verbose=0).history["loss"][0]

    # Each call builds a tf.data pipeline, and how many functions that traces depends on Keras.
    return Case(step, numpy_batches(), decorated=True)


@workload(modes={"train_on_batch": ["eager", "graph"], "fit": ["graph"]}, baseline="fit, graph")
def fit_per_step(form: str, mode: Mode) -> Case:
    """What does it cost to call model.fit once for each step, against train_on_batch?

    train_on_batch: train_on_batch
    fit: model.fit
    train_on_batch, eager: model.train_on_batch(x, y) after model.compile(..., run_eagerly=True)
    train_on_batch, graph: model.train_on_batch(x, y)
    fit, graph: model.fit(x, y) for each step
    """
    forms = {"train_on_batch": step_by_train_on_batch, "fit": step_by_fit}
    return forms[form](mode)


def labelled_rows() -> tf.data.Dataset:
    table = labelled_batch([EPOCH_STEPS * EPOCH_BATCH, FEATURES], 0)
    return tf.data.Dataset.from_tensor_slices(table)


def standardise(x: tf.Tensor, y: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    mean, variance = tf.nn.moments(x, axes=[-1], keepdims=True)
    return (x - mean) * tf.math.rsqrt(variance + 1e-6), y


def epochs(model: tf.keras.Model, dataset: tf.data.Dataset) -> Case:
    def epoch() -> float:
        return model.fit(dataset, shuffle=False, verbose=0).history["loss"][0]

    return Case(epoch, [()] * 2, traces=1, decorated=True)


def epoch_with_both_changes(mode: Mode) -> Case:
    dataset = labelled_rows().batch(EPOCH_BATCH).map(standardise).cache()
    return epochs(compiled_classifier(mode, steps_per_execution=32), dataset)


def epoch_with_cached_batches(mode: Mode) -> Case:
    dataset = labelled_rows().batch(EPOCH_BATCH).map(standardise).cache()
    return epochs(compiled_classifier(mode, steps_per_execution=1), dataset)


def epoch_with_many_steps(mode: Mode) -> Case:
    dataset = labelled_rows().map(standardise).batch(EPOCH_BATCH)
    return epochs(compiled_classifier(mode, steps_per_execution=32), dataset)


def epoch_as_first_written(mode: Mode) -> Case:
    dataset = labelled_rows().map(standardise).batch(EPOCH_BATCH)
    return epochs(compiled_classifier(mode, steps_per_execution=1), dataset)


@workload(
    modes={
        "both": ["eager", "graph"],
        "cached_batches": ["graph"],
        "many_steps": ["graph"],
        "neither": ["graph"],
    },
    baseline="neither, graph",
    parallel=True,
)
def tuned_epoch(form: str, mode: Mode) -> Case:
    """What do steps_per_execution and a batched, cached map gain for an epoch of model.fit?

    both: cached batches and steps_per_execution=32
    cached_batches: cached batches alone
    many_steps: steps_per_execution=32 alone
    neither: the default fit and a map of single rows
    both, eager: cached batches and model.compile(..., steps_per_execution=32, run_eagerly=True)
    both, graph: dataset.batch(...).map(...).cache() and model.compile(..., steps_per_execution=32)
    cached_batches, graph: dataset.batch(...).map(...).cache() alone
    many_steps, graph: model.compile(..., steps_per_execution=32) alone
    neither, graph: dataset.map(...).batch(...) and the defaults of model.compile
    """
    forms = {
        "both": epoch_with_both_changes,
        "cached_batches": epoch_with_cached_batches,
        "many_steps": epoch_with_many_steps,
        "neither": epoch_as_first_written,
    }
    return forms[form](mode)
