"""The state of TensorFlow's runtime in this process: its start, seeds, settings and summaries."""

from __future__ import annotations

import contextlib
import importlib
import random
from collections.abc import Iterator
from typing import Any, Callable, NamedTuple

from tfspeedup.tf.hooks import Hook, wrap
from tfspeedup.tf.private_names import UnsupportedRelease, private


def _context() -> Any:
    return private("eager.context", "context")()


def has_started() -> bool:
    return _context()._context_handle is not None


def has_listed_devices() -> bool:
    return _context()._physical_devices is not None


def start() -> None:
    private("eager.context", "ensure_initialized")()


def eager_mode() -> contextlib.AbstractContextManager[None]:
    """Run a block eagerly. Unlike tf.init_scope, it leaves the stack of graphs as it is."""
    return private("eager.context", "eager_mode")()


def registered_function_count() -> int:
    return len(_context().list_function_names())


def is_taping() -> bool:
    """Whether a gradient tape is recording on this thread."""
    return not private("pywrap_tfe", "TFE_Py_TapeSetIsEmpty")()


def ops_are_deterministic() -> bool:
    return private("util._pywrap_determinism", "is_enabled")()


def uses_onednn() -> bool:
    return private("util._pywrap_util_port", "IsMklEnabled")()


def numpy_prefers_float32() -> bool:
    return private("ops.numpy_ops.np_dtypes", "is_prefer_float32")()


def global_seed() -> int | None:
    return private("eager.context", "global_seed")()


def seed_stream() -> random.Random:
    """What gives a seed to each eager random op. `tf.random.set_seed` replaces it."""
    return _context()._rng


@contextlib.contextmanager
def seeded_by(seed: int, stream: random.Random) -> Iterator[None]:
    """Seed a block. Unlike `tf.random.set_seed`, it keeps TensorFlow's cached kernels."""
    context = _context()
    before = context._seed, context._rng
    context._seed, context._rng = seed, stream
    try:
        yield
    finally:
        context._seed, context._rng = before


def replace_entropy(source: Callable[..., Any]) -> Hook:
    """Make `source(shape, dtype)` give the state of each tf.random.Generator that has no seed."""

    def from_source(_original: Any, *args: Any, **kwargs: Any) -> Any:
        return source(*args, **kwargs)

    return wrap(private("ops.stateful_random_ops"), "non_deterministic_ints", from_source)


class SummaryDefaults(NamedTuple):
    writer: Any
    step: Any
    condition: Any


def summary_defaults() -> SummaryDefaults:
    """What tf.summary uses on this thread where a call gives none."""
    state = private("ops.summary_ops_v2", "_summary_state")
    return SummaryDefaults(state.writer, state.step, state.is_recording)


def around_new_summary_writers(around: Callable[..., Any]) -> Hook:
    """Routes the making of each file writer through `around(original, handle, logdir, ...)`."""
    return wrap(private("ops.gen_summary_ops"), "create_summary_file_writer", around)


def parse_profile(data: bytes) -> Any:
    """The contents of an .xplane.pb file that TensorFlow's profiler wrote."""
    module = "tensorflow.tsl.profiler.protobuf.xplane_pb2"
    try:
        return importlib.import_module(module).XSpace.FromString(data)
    except ImportError as error:
        raise UnsupportedRelease(f"it has no {module}") from error
