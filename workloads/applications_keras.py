"""model.fit and model.predict, where the options of `compile` stand in for the decorator."""

from __future__ import annotations

import tensorflow as tf
from _applications import BATCH_SEEDS, steady_adam
from _shared import classifier, labelled_batch

from tfspeedup import Case, Mode, workload

PIXELS = 28 * 28
BATCHES = 32


def perceptron() -> tf.keras.Model:
    """A 784-512-512-10 network, as for MNIST."""
    return classifier(PIXELS, 512, 512)


def compile_for(model: tf.keras.Model, mode: Mode, steps_per_execution: int) -> None:
    optimizer = steady_adam(1e-3)
    optimizer.build(model.trainable_variables)
    model.compile(
        optimizer,
        tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        run_eagerly=mode.name == "eager",
        jit_compile=mode.name == "xla",
        steps_per_execution=steps_per_execution,
    )


def digit_datasets(batch: int) -> list[tuple[tf.data.Dataset]]:
    """Datasets, since Keras would build and trace a new one around arrays on every call."""
    tables = [labelled_batch([BATCHES * batch, PIXELS], seed) for seed in BATCH_SEEDS]
    return [(tf.data.Dataset.from_tensor_slices(table).batch(batch),) for table in tables]


def fit_by_one_step(batch: int, mode: Mode) -> Case:
    model = perceptron()
    compile_for(model, mode, steps_per_execution=1)

    def epoch(dataset: tf.data.Dataset) -> float:
        return model.fit(dataset, shuffle=False, verbose=0).history["loss"][0]

    return Case(epoch, digit_datasets(batch), traces=1, decorated=True)


def fit_by_sixteen_steps(batch: int, mode: Mode) -> Case:
    model = perceptron()
    compile_for(model, mode, steps_per_execution=16)

    def epoch(dataset: tf.data.Dataset) -> float:
        return model.fit(dataset, shuffle=False, verbose=0).history["loss"][0]

    return Case(epoch, digit_datasets(batch), traces=1, decorated=True)


@workload(
    batch=[32, 128, 512],
    modes={"one_step": ["eager", "graph", "xla"], "sixteen_steps": ["graph", "xla"]},
    baseline="one_step, graph",
    parallel=True,
)
def keras_fit(batch: int, form: str, mode: Mode) -> Case:
    """What do run_eagerly, jit_compile and steps_per_execution do to 32 batches of model.fit?

    one_step: one step per execution
    sixteen_steps: steps_per_execution=16
    one_step, eager: model.compile(..., run_eagerly=True)
    one_step, graph: model.compile(...) with its defaults
    one_step, xla: model.compile(..., jit_compile=True)
    sixteen_steps, graph: model.compile(..., steps_per_execution=16)
    sixteen_steps, xla: model.compile(..., steps_per_execution=16, jit_compile=True)
    """
    forms = {"one_step": fit_by_one_step, "sixteen_steps": fit_by_sixteen_steps}
    return forms[form](batch, mode)


def predict_by_one_step(batch: int, mode: Mode) -> Case:
    model = perceptron()
    model.add(tf.keras.layers.Softmax())
    compile_for(model, mode, steps_per_execution=1)

    def predict(dataset: tf.data.Dataset) -> tf.Tensor:
        return model.predict(dataset, verbose=0)

    return Case(predict, digit_datasets(batch), traces=1, decorated=True)


def predict_by_sixteen_steps(batch: int, mode: Mode) -> Case:
    model = perceptron()
    model.add(tf.keras.layers.Softmax())
    compile_for(model, mode, steps_per_execution=16)

    def predict(dataset: tf.data.Dataset) -> tf.Tensor:
        return model.predict(dataset, verbose=0)

    return Case(predict, digit_datasets(batch), traces=1, decorated=True)


@workload(
    batch=[32, 128, 512],
    modes={"one_step": ["eager", "graph", "xla"], "sixteen_steps": ["graph", "xla"]},
    baseline="one_step, graph",
    parallel=True,
)
def keras_predict(batch: int, form: str, mode: Mode) -> Case:
    """What do run_eagerly, jit_compile and steps_per_execution do to 32 batches of predict?

    one_step: one step per execution
    sixteen_steps: steps_per_execution=16
    one_step, eager: model.compile(..., run_eagerly=True)
    one_step, graph: model.compile(...) with its defaults
    one_step, xla: model.compile(..., jit_compile=True)
    sixteen_steps, graph: model.compile(..., steps_per_execution=16)
    sixteen_steps, xla: model.compile(..., steps_per_execution=16, jit_compile=True)
    """
    forms = {"one_step": predict_by_one_step, "sixteen_steps": predict_by_sixteen_steps}
    return forms[form](batch, mode)
