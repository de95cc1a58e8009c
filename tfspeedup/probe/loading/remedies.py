"""Rewrites calls as the cures for retracing would: tensors for numbers, and a signature."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfspeedup.probe.loading.calls import Call


def with_tensor_arguments(calls: list[Call], as_float: bool) -> list[Call]:
    """Make a tensor of each Python number, string or list of them that varies between calls."""
    args = _convert([call.args for call in calls], as_float, is_argument=False)
    kwargs = _convert([call.kwargs for call in calls], as_float, is_argument=False)
    return [Call(*call) for call in zip(args, kwargs)]


def _is_python_value(value: Any) -> bool:
    if type(value) in (list, tuple):
        return all(map(_is_python_value, value))
    return isinstance(value, (int, float, str, bytes, complex, np.generic))


def _convert(values: list[Any], as_float: bool, is_argument: bool = True) -> list[Any]:
    """`values` holds what stands at one place in the arguments, call by call."""
    first = values[0]
    same_layout = tf.nest.is_nested(first) and all(
        type(value) is type(first) and _keys(value) == _keys(first) for value in values
    )
    plain = is_argument and all(map(_is_python_value, values))
    if plain and all(value == first for value in values):
        return values
    if plain and not (same_layout and isinstance(first, tuple)):
        leaves = tf.nest.flatten(values)
        if isinstance(leaves[0], bool):  # a flag has two traces at most
            return values
        floats = as_float or any(isinstance(leaf, float) for leaf in leaves)
        return [tf.constant(value, tf.float32 if floats else None) for value in values]
    if not same_layout or not first:
        return values
    columns = [_convert([value[key] for value in values], as_float) for key in _keys(first)]
    return [_rebuild(first, list(row)) for row in zip(*columns)]


def _keys(container: Any) -> list[Any]:
    if isinstance(container, Mapping):
        return sorted(container)
    return list(range(len(container))) if isinstance(container, (list, tuple)) else []


def _rebuild(like: Any, items: list[Any]) -> Any:
    if isinstance(like, Mapping):
        return dict(zip(_keys(like), items))
    return like._make(items) if hasattr(like, "_make") else type(like)(items)


def common_signature(calls: list[Call]) -> tuple[list[Any], str]:
    """The tightest input_signature that admits every call, and its source text."""

    def common_spec(*values: Any) -> Any:
        specs = [tf.type_spec_from_value(value) for value in values]
        return functools.reduce(lambda a, b: a.most_specific_compatible_type(b), specs)

    signature = list(tf.nest.map_structure(common_spec, *(call.args for call in calls)))
    return signature, repr(tf.nest.map_structure(_SpecSource, signature))


class _SpecSource:
    def __init__(self, spec: Any) -> None:
        self._spec = spec

    def __repr__(self) -> str:
        spec = self._spec
        if not isinstance(spec, (tf.TensorSpec, tf.RaggedTensorSpec, tf.SparseTensorSpec)):
            return f"tf.{spec!r}"
        shape = spec.shape.as_list() if spec.shape.rank is not None else None
        return f"tf.{type(spec).__name__}({shape}, tf.{spec.dtype.name})"
