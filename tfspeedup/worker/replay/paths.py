"""Builds the graph that replays a recording, and shows that it does the recorded work."""

from __future__ import annotations

import functools
import re
from collections import defaultdict
from collections.abc import Container, Sequence
from typing import Any, Callable

import numpy as np
import tensorflow as tf

from tfspeedup.tf.op_recording import (
    MOST_OPS,
    OUTSIDE,
    Recording,
    Source,
    add_to_graph,
    read_variable,
)
from tfspeedup.worker.process.failures import Skip
from tfspeedup.worker.timing.fixed_cost import fixed_cost_s

OBSTACLES = {
    r"Dataset|Iterator": "it runs a tf.data pipeline, which a graph does not speed up op by op",
    r"^Collective|^Nccl": "it runs under a distribution strategy",
    r"PyFunc": "it calls Python from an op",
    r"^VarHandleOp": "it makes variables on every call",
}
# A graph rounds otherwise. A replay that lost an op or an input is off by far more than this.
ROUNDING = 0.02
# Copying this many numbers takes less time than one more argument or result of a graph call.
SMALL_TENSOR = 256


class _Packing:
    """Joins small tensors into one for each dtype.

    Each argument or result costs a graph call about 20 µs. Values that only went through Python
    would be neither in a fixed function, and must still be fed and computed in its replay.
    """

    def __init__(self, tensors: Sequence[Any], loose: Container[int]) -> None:
        self._shapes = [tensor.shape for tensor in tensors]
        groups = defaultdict(list)
        for place, tensor in enumerate(tensors):
            is_small = tensor.shape.num_elements() <= SMALL_TENSOR and tensor.dtype != tf.string
            groups[tensor.dtype if is_small and place not in loose else place].append(place)
        self._groups = list(groups.values())

    def pack(self, tensors: Sequence[Any]) -> list[Any]:
        return [
            tf.concat([tf.reshape(tensors[place], [-1]) for place in group], 0)
            if len(group) > 1
            else tensors[group[0]]
            for group in self._groups
        ]

    def unpack(self, packed: Sequence[Any]) -> list[Any]:
        found: dict[int, Any] = {}
        for group, tensor in zip(self._groups, packed):
            shapes, parts = [self._shapes[place] for place in group], [tensor]
            if len(group) > 1:
                parts = tf.split(tensor, [shape.num_elements() for shape in shapes])
                parts = list(map(tf.reshape, parts, shapes))
            found.update(zip(group, parts))
        return [found[place] for place in sorted(found)]


class Path:
    """The calls that ran the same ops on the same shapes, and so can share a graph."""

    def __init__(self, first: Recording) -> None:
        """Raise Skip if the call cannot be replayed."""
        if len(first.ops) > MOST_OPS:
            raise Skip(f"a call has over {MOST_OPS:,} ops")
        if first.uses_other_threads:
            raise Skip("it runs ops on other threads, as a distribution strategy does")
        types = {op.type for op in first.ops if not op.type.startswith("__")}
        for pattern, reason in OBSTACLES.items():
            if any(re.search(pattern, name) for name in types):
                raise Skip(reason)
        self.first = first
        self._fed = [place for place, tensor in enumerate(first.outside) if first.is_data(tensor)]
        returned = [n for n, source in enumerate(first.results) if source in first.returned]
        self._results = _Packing(list(first.results.values()), returned)

    def add(self, outside: list[Any]) -> None:
        """Add a call. Whatever differs from the first is fed, even if it looked like a constant."""
        for place, (ours, theirs) in enumerate(zip(self.first.outside, outside)):
            if not (ours is theirs or place in self._fed or np.array_equal(ours, theirs)):
                self._fed.append(place)

    def round_trips_s(self) -> float:
        """If Python goes on working on values between ops, each such trip needs a graph call."""
        trips = self.first.round_trips
        return trips * fixed_cost_s() if trips else 0.0

    @functools.cached_property
    def _inputs(self) -> _Packing:
        fed = [self.first.outside[place] for place in self._fed]
        return _Packing(fed, [n for n, tensor in enumerate(fed) if self.first.is_argument(tensor)])

    def inputs(self, outside: list[Any]) -> list[Any]:
        return self._inputs.pack([outside[place] for place in self._fed])

    def graph(self, options: dict[str, Any], draws: dict[Source, Any]) -> Callable[..., Any]:
        """Build the replay. `draws` has values that stand in for the outputs of random ops."""

        def replay(*inputs: Any) -> list[Any]:
            outside = dict(enumerate(self.first.outside))
            for place, tensor in outside.items():
                # A captured tensor is an input, and Grappler could not turn `x ** 2` into a square.
                if place not in self._fed and self.first.is_literal(tensor):
                    outside[place] = tf.constant(tensor.numpy(), tensor.dtype)
            outside.update(zip(self._fed, self._inputs.unpack(inputs)))
            tensors = {(OUTSIDE, place): tensor for place, tensor in outside.items()}
            for number, op in enumerate(self.first.ops):
                outputs = add_to_graph(op, [tensors[source] for source in op.inputs])
                for index, tensor in enumerate(outputs):
                    tensors[number, index] = draws.get((number, index), tensor)
            return self._results.pack([tensors[source] for source in self.first.results])

        return tf.function(replay, autograph=False, **options)

    def verified_graph(self) -> Callable[..., Any]:
        """Raise Skip unless a replay from the same variables and draws gives the same results."""
        recording, graph = self.first, self.graph({}, self.first.draws)
        for handle, value in recording.variables_before:
            tf.raw_ops.AssignVariableOp(resource=handle, value=value)
        results = self._results.unpack(graph(*self.inputs(recording.outside)))
        variables = [read_variable(handle) for handle, _ in recording.variables_before]
        groups = [([ours], [theirs]) for ours, theirs in zip(recording.results.values(), results)]
        # Variables are taken together, since Adam moves one whose gradient is 0 by rounding alone.
        if not all(_are_close(*two) for two in [*groups, (recording.variables_after, variables)]):
            raise Skip("a replay of its ops gives other results than the call did")
        return self.graph({}, {}) if recording.draws else graph


def _are_close(expected: Sequence[Any], found: Sequence[Any]) -> bool:
    error = size = 0.0
    for ours, theirs in zip(expected, found):
        if ours.shape != theirs.shape:
            return False
        if ours.dtype.is_floating or ours.dtype.is_complex:
            exact = complex if ours.dtype.is_complex else float
            a, b = (np.nan_to_num(np.asarray(t, exact), posinf=0, neginf=0) for t in (ours, theirs))
            error, size = np.hypot(error, np.linalg.norm(a - b)), np.hypot(size, np.linalg.norm(a))
        elif np.sum(ours.numpy() != theirs.numpy()) > ROUNDING * ours.shape.num_elements():
            return False
    return bool(error <= ROUNDING * size + np.finfo(np.float32).resolution)
