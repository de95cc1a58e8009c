"""Decorates a function, and changes its calls, as a mode asks."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Callable

import tensorflow as tf

from tfspeedup.modes import FLOAT_DTYPES, function_options, runs_a_graph
from tfspeedup.tf.tf_functions import plain_form
from tfspeedup.worker.api import Case, Mode
from tfspeedup.worker.loading import remedied_calls
from tfspeedup.worker.loading.calls import Call, Calls
from tfspeedup.worker.loading.written import Written


@dataclass(frozen=True)
class Prepared:
    make_callable: Callable[[], Callable[..., Any]]
    """Calling this is timed with the first call, since the mode `concrete` traces in it."""
    calls: Iterable[Call]
    signature: str | None = None
    """The source text of the input_signature, if one was generated."""
    facts: dict[str, Any] = field(default_factory=dict)
    """What preparing has found out, for the host."""


def _unchanged(function: Any = None, **options: Any) -> Any:
    """Stands in for tf.function, with or without options."""
    return _unchanged if function is None else function


def enter_mode(name: str) -> Mode:
    if name == "eager":
        return Mode(name, _unchanged)
    if name == "forced_eager":
        tf.config.run_functions_eagerly(True)
    return Mode(name, functools.partial(tf.function, **function_options(name)))


def prepare(
    mode: Mode, case: Case, calls: Calls, written: Written | None, inside_layer: bool = False
) -> Prepared:
    """Decorate a case for a mode. `written` is the tf.function that the user's code already has.

    With `inside_layer`, the step is a Keras layer, and its `call` is what gets decorated.
    """
    converted: Iterable[Call] = calls
    if written and not written.wrapped and not runs_a_graph(mode.name):
        converted = written.as_its_signature_would(calls)
    if mode.name == "eager" or case.decorated:
        return Prepared(lambda: case.step, converted)
    parts = mode.name.split("+")
    options = {**(written.options if written else {}), "jit_compile": None}
    options.update(function_options(mode.name))
    signature = None
    if "fields" in parts:
        converted = remedied_calls.with_named_tuples(converted)
    if "tensors" in parts or "float_tensors" in parts:
        floats = next((part for part in parts if part in FLOAT_DTYPES), "float32")
        integers = floats if "float_tensors" in parts else "int64" if "int64" in parts else None
        converted = remedied_calls.with_tensor_arguments(list(converted), floats, integers)
    if "signature" in parts:
        converted = [_positional(call, calls.signature) for call in converted]
        options["input_signature"], signature = remedied_calls.common_signature(converted)
    if written and written.wrapped:
        written.redirect(tf.function(written.wrapped.python_function, **options))
        return Prepared(lambda: case.step, converted, signature)
    if inside_layer:
        layer: Any = case.step
        vars(layer)["call"] = tf.function(plain_form(layer.call), **options)
        return Prepared(lambda: case.step, converted, signature)
    function = tf.function(case.step, **options)
    if "concrete" in parts:
        args, kwargs = next(iter(calls))
        return Prepared(lambda: function.get_concrete_function(*args, **kwargs), calls)
    return Prepared(lambda: function, converted, signature)


def _positional(call: Call, signature: inspect.Signature) -> Call:
    bound = signature.bind(*call.args, **call.kwargs)
    return Call(bound.args, bound.kwargs)
