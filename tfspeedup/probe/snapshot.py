"""Flattens results and variables into plain arrays, which the host compares across arms."""

from __future__ import annotations

import dataclasses
import gc
import weakref
from collections.abc import Iterator, Mapping
from typing import Any, Callable

import numpy as np
import tensorflow as tf
from tensorflow.python.ops import resource_variable_ops

from tfspeedup.probe.channel import Message
from tfspeedup.probe.counters import wrap


def leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    """Each leaf of a container, with the expression that reaches it."""
    items: Any
    if isinstance(value, Mapping):
        items = ((f"[{key!r}]", value[key]) for key in sorted(value, key=repr))
    elif isinstance(value, tuple) and hasattr(value, "_fields"):
        items = ((f".{name}", item) for name, item in zip(value._fields, value))
    elif isinstance(value, (list, tuple)):
        items = ((f"[{index}]", item) for index, item in enumerate(value))
    else:
        yield path, value
        return
    for step, item in items:
        yield from leaves(item, path + step)


def result_leaves(value: Any, path: str = "result") -> Iterator[tuple[str, Any]]:
    """As `leaves`, and opens composite values too."""
    for place, leaf in leaves(value, path):
        if isinstance(leaf, tf.distribute.DistributedValues):
            yield from result_leaves(leaf.values, f"{place}.values")
        elif isinstance(leaf, tf.IndexedSlices) or _is_variable(leaf):
            yield place, tf.convert_to_tensor(leaf)
        elif isinstance(leaf, tf.TensorArray):
            yield place, leaf.stack()
        elif isinstance(leaf, (tf.RaggedTensor, tf.SparseTensor, tf.experimental.ExtensionType)):
            yield from result_leaves(tf.nest.flatten(leaf, expand_composites=True), place)
        elif dataclasses.is_dataclass(leaf):
            yield from result_leaves(vars(leaf), place)
        else:
            yield place, leaf


def _is_variable(value: Any) -> bool:
    return isinstance(value, (tf.Variable, getattr(tf.keras, "Variable", tf.Variable)))


def is_eager_tensor(value: Any) -> bool:
    return isinstance(value, tf.__internal__.EagerTensor)


class Snapshot:
    def __init__(self) -> None:
        self._arrays: list[Any] = []

    def add(self, value: Any) -> Message:
        """Keep a leaf's value, and return its description."""
        if is_eager_tensor(value) and value.dtype.is_numpy_compatible:
            array, dtype = np.array(value.numpy()), value.dtype.name
        elif isinstance(value, (np.ndarray, np.generic, int, float, complex, str, bytes)):
            array, dtype = np.array(value), None  # tf.function picks a dtype for these
        else:
            return {"other": "None" if value is None else "an object"}
        if array.dtype.kind in "OUS":
            texts = [t if isinstance(t, bytes) else str(t).encode() for t in array.ravel().tolist()]
            array = np.array(texts, dtype=bytes).reshape(array.shape)
        elif array.dtype.kind not in "biufc":  # bfloat16 and its kin
            array = array.astype(np.float32)
        self._arrays.append(array)
        return {"array": f"arr_{len(self._arrays) - 1}", "dtype": dtype}

    def save(self, path: str) -> None:
        np.savez(path, *self._arrays)


class VariableRegistry:
    """Finds the variables that a program has made, in an order that is the same in every mode."""

    def __init__(self) -> None:
        self._made: list[weakref.ref[Any]] = []
        wrap(resource_variable_ops.BaseResourceVariable, "__init__", self._note)

    def _note(
        self, original: Callable[..., None], variable: Any, *args: Any, **kwargs: Any
    ) -> None:
        original(variable, *args, **kwargs)
        self._made.append(weakref.ref(variable))

    def alive(self) -> list[Any]:
        gc.collect()
        # Assignments and traces make further objects that stand for the same variable.
        by_handle: dict[int, Any] = {}
        for reference in self._made:
            variable = reference()
            if variable is not None and is_eager_tensor(variable.handle):
                by_handle.setdefault(id(variable.handle), variable)
        return list(by_handle.values())
