"""Records the ops of one eager call, with the flow of tensors between them."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterator
from typing import Any, Callable, NamedTuple

import tensorflow as tf

from tfspeedup.tf.hooks import Hook, wrap
from tfspeedup.tf.listeners import Listener, LiveCall
from tfspeedup.tf.listening import subscribe
from tfspeedup.tf.objects import is_eager_tensor, op_types
from tfspeedup.tf.private_names import private
from tfspeedup.tf.random_ops import has_random_ops

# An op's number and the number of its output. Tensors that no op made have this first number.
Source = tuple[int, int]
OUTSIDE = -1
# These do no work, so it is no loss if a graph drops one that nothing uses.
FREE_OPS = ("Identity", "ReadVariableOp", "Shape", "ShapeN", "Rank", "Size")
# Building and optimising a graph takes about a millisecond an op.
MOST_OPS = 40_000


class Op(NamedTuple):
    type: str
    """For the call of a tf.function, the name of its graph."""
    inputs: tuple[Source, ...]
    attributes: dict[str, Any]
    device: str
    output_dtypes: tuple[Any, ...]


class Recording(Listener):
    """The ops of one call. It records them while it is entered."""

    wants_lines = False

    def __init__(self, arguments: Any, skips_input: bool = False) -> None:
        """Where the `arguments` are not known, None makes data of all tensors from before.

        With `skips_input`, an element of a dataset counts as such data too.
        """
        self.ops: list[Op] = []
        self.outside: list[Any] = []
        """The tensors that it used and no op made: arguments, constants and handles."""
        self.results: dict[Source, Any] = {}
        """The tensors that Python read or was given, and those that no op went on to use."""
        self.returned: set[Source | None] = set()
        self.input_s = 0.0
        """The wait for those elements."""
        self.draws: dict[Source, Any] = {}
        self.uses_other_threads = False
        self.variables_before: list[tuple[Any, Any]] = []
        """The handle and the value of each variable that it used."""
        self._sources: dict[int, Source] = {}
        self._unused: dict[Source, Any] = {}
        self._graphs: list[Any] = []
        self._thread = threading.get_ident()
        self._is_paused = self._is_in_gradient = False
        self._arguments = {t._id for t in _tensors_in(arguments)}
        self._first_id, self._knows_arguments = tf.constant(0)._id, arguments is not None
        self._skips_input = skips_input
        self._hooked = contextlib.ExitStack()

    def __enter__(self) -> Recording:
        self._hooked.enter_context(subscribe(self))
        for hook in self._hooks():
            self._hooked.enter_context(hook)
        return self

    def note_returned(self, value: Any) -> None:
        for tensor in _tensors_in(value):
            self._keep(tensor)
            self.returned.add(self._made_by_an_op(tensor))

    def __exit__(self, *exception: object) -> None:
        self._hooked.close()
        self.results = dict(sorted({**self._unused, **self.results}.items(), key=lambda r: r[0]))
        self.variables_after = [read_variable(handle) for handle, _ in self.variables_before]

    def is_argument(self, tensor: Any) -> bool:
        return tensor._id in self._arguments

    def is_data(self, tensor: Any) -> bool:
        """Whether a tensor from outside is one that a graph must be fed, and may not fold."""
        if self.is_argument(tensor):
            return True
        # Shapes and axes are short lists of integers, and XLA needs them to be constants.
        is_shape = tensor.dtype.is_integer and tensor.shape.rank == 1 and tensor.shape[0] <= 8
        is_array = _is_plain(tensor) and tensor.shape.rank > 0
        return is_array and not is_shape and (self._is_new(tensor) or not self._knows_arguments)

    def is_literal(self, tensor: Any) -> bool:
        """Whether a tensor from outside that is no data would be a constant of a traced graph."""
        if not (_is_plain(tensor) and self._is_new(tensor)):
            return False
        # A 0 or a 1 may be a flag, and a graph that knew it would drop the work that it masks.
        return tensor.shape.rank > 0 or tensor.numpy() not in (0, 1)

    def _is_new(self, tensor: Any) -> bool:
        return bool(tensor._id > self._first_id)

    @property
    def round_trips(self) -> int:
        """How often a result went to Python, which then made an array that further ops used."""
        gone = {t._id for source, t in self.results.items() if source not in self.returned}
        came = {t._id for t in self.outside if self.is_data(t)}
        made = sorted(gone | came)  # tensors are numbered in the order in which they are made
        return sum(one in gone and after in came for one, after in zip(made, made[1:]))

    def graph_runs(self, concrete: Any, call: LiveCall | None) -> None:
        self._graphs.append(concrete)  # the runtime forgets a graph once Python does

    def _hooks(self) -> Iterator[Hook]:
        tensors = private("framework.ops", "_EagerTensorBase")
        yield wrap(private("pywrap_tfe"), "TFE_Py_FastPathExecute", _refuse_fast_path)
        yield wrap(private("pywrap_tfe"), "TFE_Py_Execute", self._execute)
        yield wrap(tensors, "_copy_nograd", self._copy)
        yield wrap(tensors, "_numpy", self._read)
        yield wrap(private("eager.imperative_grad"), "imperative_grad", self._differentiate)

    def _execute(self, original: Callable[..., Any], *args: Any) -> Any:
        _, device, name, inputs, attributes, _ = args
        name = tf.compat.as_str(name)
        if self._is_paused or name == "DestroyResourceOp" or len(self.ops) > MOST_OPS:
            return original(*args)
        if self._skips_input and name.startswith("IteratorGetNext"):
            began = time.perf_counter()
            element = original(*args)
            self.input_s += time.perf_counter() - began
            return element
        self.uses_other_threads |= threading.get_ident() != self._thread
        sources = tuple(map(self._source_of, inputs))
        outputs = original(*args)
        named = dict(zip(attributes[::2], attributes[1::2])) if attributes else {}
        self._add(name, sources, named, device, outputs or [])
        return outputs

    def _copy(self, original: Callable[..., Any], tensor: Any, *args: Any, **kwargs: Any) -> Any:
        """Record the copy that tf.identity, or a variable's read, makes eagerly without an op."""
        copy = original(tensor, *args, **kwargs)
        self._add("Identity", (self._source_of(tensor),), {}, "", [copy])
        return copy

    def _read(self, original: Callable[..., Any], tensor: Any) -> Any:
        if not self._is_in_gradient:
            self._keep(tensor)
        return original(tensor)

    def _differentiate(self, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Keep only the gradients that were asked for, since any graph leaves out the others."""
        before, self._is_in_gradient = self._is_in_gradient, True
        try:
            gradients = original(*args, **kwargs)
        finally:
            self._is_in_gradient = before
        for tensor in _tensors_in(gradients):
            if (source := self._made_by_an_op(tensor)) and not before:
                self._unused[source] = tensor
        return gradients

    def _add(self, name: str, inputs: Any, attributes: Any, device: str, outputs: Any) -> None:
        is_call = op_definition(name) is None and self._graphs
        types = set(op_types(self._graphs[-1].graph)) if is_call else {name}
        is_draw = has_random_ops(each for each in types if not each.startswith("Stateless"))
        if is_draw:  # under a global seed, each eager call gives its op another one
            attributes |= {seed: None for seed in ("seed", "seed2") if seed in attributes}
        for index, tensor in enumerate(outputs):
            source = self._sources[tensor._id] = len(self.ops), index
            if is_draw:
                self.draws[source] = tensor
            if not (index or self._is_in_gradient or name in FREE_OPS) and _is_plain(tensor):
                self._unused[source] = tensor
        self.ops.append(Op(name, inputs, attributes, device, tuple(t.dtype for t in outputs)))

    def _source_of(self, tensor: Any) -> Source:
        if not is_eager_tensor(tensor):
            tensor = tf.convert_to_tensor(tensor)
        if tensor._id not in self._sources:
            self._sources[tensor._id] = OUTSIDE, len(self.outside)
            self.outside.append(tensor)
            self._is_paused = True
            if (value := read_variable(tensor)) is not None:
                self.variables_before.append((tensor, value))
            self._is_paused = False
        self._unused.pop(self._sources[tensor._id], None)
        return self._sources[tensor._id]

    def _made_by_an_op(self, tensor: Any) -> Source | None:
        source = self._sources.get(tensor._id)
        return source if source and source[0] != OUTSIDE and _is_plain(tensor) else None

    def _keep(self, tensor: Any) -> None:
        if source := self._made_by_an_op(tensor):
            self.results[source] = tensor


def _refuse_fast_path(original: Callable[..., Any], *args: Any) -> None:
    """Send an op down its other path. The fast one converts inputs and reads variables unseen."""
    raise private("eager.core", "_FallbackException")()


def _is_plain(tensor: Any) -> bool:
    return tensor.dtype not in (tf.resource, tf.variant)


def _tensors_in(value: Any) -> list[Any]:
    return list(filter(is_eager_tensor, tf.nest.flatten(value, expand_composites=True)))


def op_definition(name: str) -> Any:
    """Return an op's definition, or None for the name of a graph."""
    return private("framework.op_def_registry").get(name)


def read_variable(tensor: Any) -> Any:
    """Read the variable behind a handle. Return None for any other tensor."""
    data = getattr(tensor, "_handle_data", None) if tensor.dtype == tf.resource else None
    if not (data and data.shape_and_type):
        return None
    try:
        return tf.raw_ops.ReadVariableOp(resource=tensor, dtype=data.shape_and_type[0].dtype)
    except tf.errors.OpError:  # such as a table
        return None


def add_to_graph(op: Op, inputs: list[Any]) -> list[Any]:
    """Makes the same op in the graph that is being traced, and returns its outputs."""
    with tf.device(op.device or None):
        definition = op_definition(op.type)
        if definition is None:
            return _add_call(op, inputs)
        attributes, arguments, rest = dict(op.attributes), {}, iter(inputs)
        for wanted in definition.input_arg:
            if wanted.number_attr or wanted.type_list_attr:
                length = op.attributes.get(wanted.number_attr)
                length = len(op.attributes[wanted.type_list_attr]) if length is None else length
                arguments[wanted.name] = [next(rest) for _ in range(length)]
            else:
                arguments[wanted.name] = next(rest)
            for inferred in (wanted.number_attr, wanted.type_attr, wanted.type_list_attr):
                attributes.pop(inferred, None)
        apply = private("framework.op_def_library", "_apply_op_helper")
        return list(apply(op.type, **arguments, **attributes)[3])


def _add_call(op: Op, inputs: list[Any]) -> list[Any]:
    called = private("eager.context").context().get_function_def(op.type)
    defaults = dict.fromkeys(["config", "config_proto", "executor_type"])
    made = private("framework.op_def_library", "_apply_op_helper")(
        "StatefulPartitionedCall", args=inputs, Tout=list(op.output_dtypes), f=op.type, **defaults
    )
    if "_XlaMustCompile" in called.attr:
        made[2]._set_attr("_XlaMustCompile", called.attr["_XlaMustCompile"])
    return list(made[3])
