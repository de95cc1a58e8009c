"""tf.data pipelines. One call is one pass over a dataset.

A line through a workload's sizes separates the cost of a pass from the cost of a row.
A dataset's own functions are graphs in every mode: `eager` only means that Python drives the loop.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import tensorflow as tf
from _datasets import strictly_sequential
from _shared import built_sgd, classifier, labelled_batch, normal, train_step

from tfspeedup import Case, Mode, workload

BATCH = 64


def untuned(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """A pass often ends by waiting out the autotuner's sleep, which makes a short one 20 ms."""
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.with_options(options)


def in_memory(rows: int) -> tf.data.Dataset:
    return tf.data.Dataset.from_tensor_slices(normal([rows, 8], 0))


def augment(x: tf.Tensor) -> tf.Tensor:
    return tf.tanh(x) * 2.0 + 1.0


def total(dataset: tf.data.Dataset) -> tf.Tensor:
    result = tf.constant(0.0)
    for x in dataset:
        result += tf.reduce_sum(x)
    return result


def passes_over(dataset: tf.data.Dataset) -> list[tuple[tf.data.Dataset]]:
    return [(dataset,)] * 2


@workload(forms=["autotuned", "untuned"], modes=["eager", "graph"], gpu=False)
def pass_overhead(form: str) -> Case:
    """What does a pass cost before any row, to set up its iterator, with and without autotuning?"""
    dataset = in_memory(1)
    return Case(total, passes_over(untuned(dataset) if form == "untuned" else dataset), traces=1)


@workload(
    rows=[64, 1000, 8000],
    default=1000,
    modes={"for_loop": ["eager", "graph"], "iter_next": ["graph"], "reduce": ["eager", "graph"]},
    gpu=False,
    quick=True,
)
def iterate_dataset(rows: int, form: str) -> Case:
    """What does it gain to iterate inside the function, by for, by next or by Dataset.reduce?"""

    def iter_next(dataset: tf.data.Dataset) -> tf.Tensor:
        iterator = iter(dataset)
        result = tf.constant(0.0)
        for _ in tf.range(rows):
            result += tf.reduce_sum(next(iterator))
        return result

    def reduce(dataset: tf.data.Dataset) -> tf.Tensor:
        return dataset.reduce(0.0, lambda result, x: result + tf.reduce_sum(x))

    step: Any = {"for_loop": total, "iter_next": iter_next, "reduce": reduce}[form]
    return Case(step, passes_over(in_memory(rows)), traces=1)


@workload(
    maps=[1, 4, 16], default=4, modes={"built_once": ["eager"], "rebuilt": ["eager"]}, gpu=False
)
def pipeline_building(maps: int, form: str) -> Case:
    """What does it cost to build a pipeline again, since each map traces its function?"""
    source = untuned(in_memory(BATCH).batch(BATCH))

    def build() -> tf.data.Dataset:
        dataset = source
        for _ in range(maps):
            dataset = dataset.map(augment)
        return dataset

    built = build()
    return Case(lambda: total(built if form == "built_once" else build()), [()] * 2)


@workload(
    rows=[64, 1000, 4000],
    default=1000,
    forms=["graph_map", "py_function", "debug_mode"],
    modes=["eager"],
    gpu=False,
)
def map_execution(rows: int, form: str) -> Case:
    """What does a map cost as a py_function, or under enable_debug_mode, against as a graph?"""
    if form == "debug_mode":
        tf.data.experimental.enable_debug_mode()

    def in_python(x: tf.Tensor) -> tf.Tensor:
        return tf.py_function(augment, [x], tf.float32)

    dataset = in_memory(rows).map(in_python if form == "py_function" else augment)
    return Case(total, passes_over(dataset.batch(BATCH)))


@workload(
    rows=[64, 1000, 8000],
    default=1000,
    modes={
        "tensor_slices": ["eager", "graph"],
        "generator": ["graph"],
        "tfrecord": ["graph"],
        "csv": ["graph"],
    },
    gpu=False,
)
def data_sources(rows: int, form: str) -> Case:
    """What do rows cost from a Python generator, a TFRecord file or a CSV file, against memory?"""
    table = normal([rows, 8], 0).numpy()
    path = Path(os.environ["TFSPEEDUP_SCRATCH"]) / "rows"
    if form == "tensor_slices":
        dataset = tf.data.Dataset.from_tensor_slices(table)
    elif form == "generator":
        spec = tf.TensorSpec([8])
        dataset = tf.data.Dataset.from_generator(lambda: iter(table), output_signature=spec)
    elif form == "tfrecord":
        with tf.io.TFRecordWriter(str(path)) as writer:
            for row in table:
                writer.write(tf.io.serialize_tensor(row).numpy())
        dataset = tf.data.TFRecordDataset(str(path)).map(
            lambda r: tf.io.parse_tensor(r, tf.float32)
        )
    else:
        path.write_text("".join(",".join(map(str, row)) + "\n" for row in table))
        lines = tf.data.TextLineDataset(str(path))
        dataset = lines.map(lambda line: tf.stack(tf.io.decode_csv(line, [0.0] * 8)))
    return Case(total, passes_over(dataset.batch(BATCH)), traces=1)


@workload(
    rows=[512, 16000, 64000],
    default=16000,
    forms=["batch_then_map", "map_then_batch"],
    modes=["eager", "graph"],
    gpu=False,
)
def map_and_batch(rows: int, form: str) -> Case:
    """What does it cost to map each row and then batch, against mapping whole batches?"""
    source = in_memory(rows)
    if form == "batch_then_map":
        return Case(total, passes_over(source.batch(BATCH).map(augment)), traces=1)
    return Case(total, passes_over(source.map(augment).batch(BATCH)), traces=1)


@workload(
    steps=[6, 64, 256],
    default=64,
    forms=["overlapped", "sequential"],
    modes=["eager", "graph"],
    parallel=True,
)
def prefetch_training(steps: int, form: str, mode: Mode) -> Case:
    """What do a parallel map and prefetch gain when they feed a train step?"""
    model = classifier(256, 256)
    step = mode.decorate(train_step(model, built_sgd(model)))
    mixing = normal([256, 256], 1, scale=1 / 16)

    def preprocess(x: tf.Tensor, y: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        for _ in range(4):
            x = tf.tanh(x @ mixing)
        return x, y

    batches = tf.data.Dataset.from_tensors(labelled_batch([128, 256], 0)).repeat(steps)
    if form == "overlapped":
        batches = batches.map(preprocess, num_parallel_calls=2).prefetch(2)
    else:
        batches = strictly_sequential(batches.map(preprocess))
    return Case(lambda: [step(x, y) for x, y in batches][-1], [()] * 2, traces=1, decorated=True)
