"""Decorates a function, and rewrites its calls, as a mode asks."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Callable

import tensorflow as tf

from tfspeedup.modes import function_options
from tfspeedup.probe.api import Case, Mode
from tfspeedup.probe.loading import remedies
from tfspeedup.probe.loading.calls import Call, Calls


@dataclass(frozen=True)
class Prepared:
    make_callable: Callable[[], Callable[..., Any]]
    """Counts as part of the first call, since `concrete` traces here."""
    calls: Iterable[Call]
    signature: str | None = None
    """Source text of the generated input_signature."""


def _unchanged(function: Any = None, **options: Any) -> Any:
    """Stands in for tf.function, with or without options."""
    return _unchanged if function is None else function


def enter_mode(name: str) -> Mode:
    if name == "eager":
        return Mode(name, _unchanged)
    if name == "forced_eager":
        tf.config.run_functions_eagerly(True)
    return Mode(name, functools.partial(tf.function, **function_options(name)))


def prepare(mode: Mode, case: Case, calls: Calls, written: dict[str, Any] | None) -> Prepared:
    """`written` holds the options of a tf.function that the user's code already has."""
    if mode.name == "eager" or case.decorated:
        return Prepared(lambda: case.step, calls)
    parts = mode.name.split("+")
    options = {**(written or {}), "jit_compile": None, **function_options(mode.name)}
    converted: Iterable[Call] = calls
    signature = None
    if "tensors" in parts or "float_tensors" in parts:
        converted = remedies.with_tensor_arguments(list(calls), "float_tensors" in parts)
    if "signature" in parts:
        converted = [_positional(call, calls.signature) for call in converted]
        options["input_signature"], signature = remedies.common_signature(converted)
    function = tf.function(case.step, **options)
    if "concrete" in parts:
        args, kwargs = next(iter(calls))
        return Prepared(lambda: function.get_concrete_function(*args, **kwargs), calls)
    return Prepared(lambda: function, converted, signature)


def _positional(call: Call, signature: inspect.Signature) -> Call:
    bound = signature.bind(*call.args, **call.kwargs)
    return Call(bound.args, bound.kwargs)
