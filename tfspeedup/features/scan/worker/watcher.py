"""Watches the calls of the user's functions, eager and decorated, on the main thread."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import itertools
import sys
import threading
import time
import weakref
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import Any, Callable

import tensorflow as tf

from tfspeedup.features.scan.worker import gpu, ops
from tfspeedup.features.scan.worker.function_log import FunctionLog
from tfspeedup.features.scan.worker.instrumenting import Sources
from tfspeedup.features.scan.worker.looks import Looks
from tfspeedup.features.scan.worker.outline import MODULE
from tfspeedup.features.scan.worker.same_state import EagerControl, nudge
from tfspeedup.features.scan.worker.values import Values, result_leaves
from tfspeedup.records.events import CallEvent
from tfspeedup.tf import runtime, tf_functions
from tfspeedup.tf.listeners import Listener, LiveCall
from tfspeedup.tf.listening import subscribe
from tfspeedup.tf.objects import op_types
from tfspeedup.tf.own_code import frames_from, is_tool
from tfspeedup.tf.runtime_counters import XlaCompiles
from tfspeedup.tf.variable_hooks import after_new_variables
from tfspeedup.worker.loading.calls import Call
from tfspeedup.worker.loading.remedied_calls import common_signature
from tfspeedup.worker.process.channel import Message

DESCRIBED_CALLS = 24
DESCRIBED_TRACES = 24
# A function that has run no op in so many calls is no longer watched.
MUTE_AFTER = 20_000
# A layer's first weights are drawn once. An op that a line runs this often is part of its work.
REPEATED_OP = 8
LOOKING_SHARE = 0.15
FREE_OVERHEAD_S = 0.5
CALLS_TO_REPAY = 40
KEPT_FIRST_CALLS = 8
FRAMES_TO_MAKER = 6


class OpenCall:
    __slots__ = (
        "began",
        "cpu_began",
        "frame",
        "graphs_s",
        "inner_ops",
        "inner_s",
        "is_outermost",
        "log",
        "look",
        "ops",
    )

    def __init__(self, log: FunctionLog, began: float, cpu_began: float, ops: int) -> None:
        self.log, self.began, self.cpu_began, self.ops = log, began, cpu_began, ops
        self.inner_s, self.inner_ops = 0.0, 0
        self.graphs_s = 0.0
        """Its time in the user's graphs, those of its callees too."""
        self.is_outermost = log.notes.open_calls <= 1
        """Recursion is counted once, in this call."""
        self.frame: FrameType | None = None
        """That of the function's own code. A graph has none."""
        self.look: contextlib.ExitStack | None = None


class Watcher(Listener):
    """Logs the user's functions, whose hooks call `enter` and `leave`, and hears the adapter."""

    wants_lines = False

    def __init__(
        self,
        job: Message,
        sources: Sources,
        values: Values,
        give_up: Callable[[], None],
    ) -> None:
        """Watch a job. `give_up` ends the run once a function has built too many graphs."""
        self._job, self._sources, self._values, self._give_up = job, sources, values, give_up
        self._thread = threading.get_ident()
        self._logs: dict[str, FunctionLog] = {}
        self._wrapped: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        self._made_at: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        self._decorated_calls: dict[LiveCall, OpenCall] = {}
        self.compiles = XlaCompiles(job["stderr"])
        looks = job["stdout"], Path(job["root"]), self._off_the_clock
        self._looks = Looks(*looks) if job["diagnose"] else None
        self._is_unseeded = job["same_draws"] and not job["other_draws"]
        self._sampled_at, self._is_off_the_clock = 0.0, False
        self._unsaved: list[tuple[FunctionLog, int, dict[str, Any]]] = []
        self._ops = self._synced_ops = 0
        self._control: EagerControl | None = None
        self.restart_draws: Callable[[int], None] = lambda stream: None
        self.agreements: list[bool] = []
        """For each call that had a control, whether the graph did what eager code did."""
        self._began = time.perf_counter()
        self.overhead_s = self.cpu_overhead_s = 0.0
        self.muted: set[str] = set()
        self.forced_eager = False
        self.stack = [OpenCall(self._log(f"{job['file']}::{MODULE}"), 0.0, self._cpu_now(), 0)]
        self.stack[0].log.calls = 1
        self._subscription = subscribe(self)
        after_new_variables(self._variable_made)

    def now(self) -> float:
        """Seconds of the script's own time."""
        return time.perf_counter() - self._began - self.overhead_s

    def _cpu_now(self) -> float:
        return time.process_time() - self.cpu_overhead_s

    def report(self) -> dict[str, Message]:
        self._subscription.raise_fault()
        for call in reversed(self.stack[:]):
            self._close(call)
        return {key: log.report() for key, log in list(self._logs.items())}

    def _log(self, key: str) -> FunctionLog:
        if key not in self._logs:
            self._logs[key] = FunctionLog(key)
        return self._logs[key]

    @contextlib.contextmanager
    def _off_the_clock(self) -> Iterator[None]:
        began, cpu_began, ops_before = time.perf_counter(), time.process_time(), self._ops
        was_off, self._is_off_the_clock = self._is_off_the_clock, True
        try:
            yield
        finally:
            self.overhead_s += time.perf_counter() - began
            self.cpu_overhead_s += time.process_time() - cpu_began
            self._ops, self._is_off_the_clock = ops_before, was_off

    def op_runs(self, name: str | bytes) -> None:
        self._ops += 1
        if threading.get_ident() != self._thread:
            return
        if self._looks:
            self._looks.end_a_long_profile()
        self._find_the_script()
        depends_on_mode = _depends_on_mode(name, self._is_unseeded)
        for call in self.stack:
            log, line = call.log, call.frame and call.frame.f_lineno
            if depends_on_mode and log.ops:  # Its first ops may initialize layers.
                log.eager_ops.add(str(name))
            if line:
                log.line_ops[line] += 1
            if line and depends_on_mode:
                log.notes.mode_op_counts[line] += 1
                if log.notes.mode_op_counts[line] == REPEATED_OP:
                    log.mode_ops[line] = str(name)

    def _find_the_script(self) -> FrameType | None:
        top = self.stack[0]
        if not top.frame and self._job["file"] in list(self._sources.files.values()):
            files = self._sources.files
            running = frames_from(sys._current_frames().get(self._thread))
            frames = [f for f in running if f.f_code.co_name == MODULE]
            own = [f for f in frames if files.get(f.f_code.co_filename) == self._job["file"]]
            top.frame = own[-1] if own else None
        return top.frame

    def sample(self) -> None:
        """Note which line of the innermost function is running. Another thread calls it."""
        self._find_the_script()
        call = self.stack[-1]
        if not self._is_off_the_clock and (now := self.now()) > self._sampled_at:
            seconds, self._sampled_at = now - self._sampled_at, now
            if (frame := call.frame) and (line := frame.f_lineno):
                call.log.notes.line_samples[line] += seconds

    def _note_callee(self, key: str) -> None:
        caller = self.stack[-1]
        lines = caller.log.callees.setdefault(key, [])
        if caller.frame and caller.frame.f_lineno not in lines:
            lines.append(caller.frame.f_lineno)

    def _variable_made(self, variable: Any) -> None:
        for call in self.stack:
            call.log.makes_variables = True

    def converted(self, function: Any, rewritten: Any) -> None:
        """Note which functions a trace runs, since what AutoGraph converts has no hooks."""
        if key := self._key_of(function):
            self._note_callee(key)

    def _key_of(self, function: Any) -> str | None:
        code = getattr(inspect.unwrap(function), "__code__", None)
        return self._sources.key_of(code) if code else None

    def enter(self, key: str) -> OpenCall | None:
        if threading.get_ident() != self._thread:
            return None
        self._find_the_script()
        self._note_callee(key)
        if not tf.executing_eagerly():
            return None
        log, frame = self._log(key), sys._getframe(1)
        if log.calls >= MUTE_AFTER and not log.ops:
            self.muted.add(key)
        call = self._open(log, frame.f_back)
        call.frame = frame
        if log.calls <= DESCRIBED_CALLS:
            with self._off_the_clock():
                self._describe(log, _arguments(frame), traced=False)
        if self._looks and not self._looks.is_looking and self._may_look(log):
            call.look = contextlib.ExitStack()
            call.look.enter_context(self._looks.at_call(log, frame))
        return call

    def leave(self, call: OpenCall, result: Any) -> None:
        if call.look:
            call.look.close()
        self._close(call)
        number = call.log.calls
        if call.log.key == self._job["nudged"] and _is_sampled(number):
            nudge(self._values.made)
        if self._ops > call.ops and _is_sampled(number):
            with self._off_the_clock():
                self._unsaved.append((call.log, number, result_leaves(result)))
        # During a look, saving would seem the script's own effect.
        if self._unsaved and not (self._looks and self._looks.is_looking):
            with self._off_the_clock():
                for log, number, leaves in self._unsaved:
                    log.results[number] = self._values.result(leaves)
                self._unsaved.clear()

    def _open(self, log: FunctionLog, caller: FrameType | None) -> OpenCall:
        log.calls += 1
        log.notes.open_calls += 1
        files = self._sources.files
        if log.calls == 1:
            own = [frame for frame in frames_from(caller) if frame.f_code.co_filename in files]
            log.first_stack = [(files[f.f_code.co_filename], f.f_lineno) for f in own]
        if script := self._find_the_script():
            log.last_script_line = script.f_lineno
        if caller and caller.f_code.co_filename in files:
            log.sites.add((files[caller.f_code.co_filename], caller.f_lineno))
        log.taped = log.taped or runtime.is_taping()
        self._wait_for_the_gpu()
        self.stack.append(OpenCall(log, self.now(), self._cpu_now(), self._ops))
        return self.stack[-1]

    def _wait_for_the_gpu(self) -> None:
        """Wait, or a function's kernels are charged to whichever one next reads a value."""
        if self._job["device"] == "gpu" and self._ops > self._synced_ops:
            ops_before = self._ops
            gpu.wait_for_queued_work()
            self._synced_ops = self._ops = ops_before

    def _close(self, call: OpenCall) -> None:
        self._wait_for_the_gpu()
        log, seconds, count = call.log, self.now() - call.began, self._ops - call.ops
        log.notes.open_calls -= 1
        graphs_s = call.graphs_s if call.frame else seconds
        call.frame = None
        log.own_seconds += seconds - call.inner_s
        log.own_ops += count - call.inner_ops
        if call.is_outermost:
            log.notes.unplaced_s += seconds - call.inner_s
            log.seconds += seconds
            log.cpu_seconds += self._cpu_now() - call.cpu_began
            log.ops += count
        if len(self.stack) > 1:
            self.stack.pop()
            caller = self.stack[-1]
            caller.inner_s += seconds
            caller.inner_ops += count
            caller.graphs_s += graphs_s
            if caller.is_outermost and caller.frame and seconds > graphs_s:
                caller.log.line_seconds[caller.frame.f_lineno] += seconds - graphs_s

    def _describe(self, log: FunctionLog, arguments: dict[str, Any], traced: bool) -> None:
        with contextlib.suppress(Exception):  # an odd argument must not break the script
            described = log.notes.describer.describe(arguments)
            log.arguments.append({"arguments": described, "traced": [log.key] if traced else []})

    def _may_look(self, log: FunctionLog) -> bool:
        is_affordable = self.overhead_s < FREE_OVERHEAD_S + LOOKING_SHARE * self.now()
        return is_affordable and log.calls >= log.notes.next_look and bool(log.ops)

    def function_made(self, function: Any) -> None:
        frames = (f for f in frames_from(sys._getframe()) if not is_tool(f.f_code.co_filename))
        callers = itertools.islice(frames, FRAMES_TO_MAKER)
        self._made_at[function] = next(filter(None, map(self._sources.key_at, callers)), None)

    def function_reached(self, function: Any) -> None:
        if function not in self._wrapped:
            key = self._key_of(function.python_function) or self._made_at.get(function)
            self._wrapped[function] = key
            if key:
                log = self._log(key)
                log.wrappers += 1
                if log.calls not in log.first_calls:
                    log.first_calls[KEPT_FIRST_CALLS:] = [log.calls]
        if tf_functions.runs_eagerly(function):
            self.forced_eager = True
        elif (key := self._wrapped[function]) and threading.get_ident() == self._thread:
            self._note_callee(key)

    def call_begins(self, call: LiveCall) -> None:
        if (key := self._wrapped.get(call.function)) and threading.get_ident() == self._thread:
            number = self._log(key).calls + 1
            if key == self._job["controlled"] and number > 1 and _is_sampled(number):
                self._run_control(call, number)
            self._decorated_calls[call] = self._open(self._log(key), call.frame)

    def _run_control(self, call: LiveCall, number: int) -> None:
        def eagerly(made: Call) -> Any:
            self.restart_draws(number)
            return call.function.python_function(*made.args, **made.kwargs)

        thread, self._thread = self._thread, 0  # Nothing of the control is counted.
        try:
            made = Call(call.args, call.kwargs)
            self._control = EagerControl(self._values.made, eagerly, made)
            self.restart_draws(number)
        except Exception:
            self.agreements.append(False)
        finally:
            self._thread = thread

    def called(self, event: CallEvent, call: LiveCall) -> None:
        if opened := self._decorated_calls.pop(call, None):
            if self._control and opened.log.key == self._job["controlled"]:
                self.agreements.append(self._control.agrees_with(call.result))
                self._control = None
            if not event.failed:
                self._after_decorated(opened, event, call)
            self.leave(opened, call.result)

    def _after_decorated(self, call: OpenCall, event: CallEvent, made: LiveCall) -> None:
        log, function, traces = call.log, made.function, event.traces
        compiles = event.compiles if tf_functions.is_compiled(function) else 0
        if traces or compiles:
            log.build_s += self.now() - call.began
            log.traces += traces
            log.xla_compiles += compiles
        described = traces and len(log.notes.traced_calls) < DESCRIBED_TRACES
        if described or log.calls <= DESCRIBED_CALLS:
            with self._off_the_clock(), contextlib.suppress(TypeError, ValueError):
                bound = inspect.signature(function.python_function).bind(*made.args, **made.kwargs)
                self._describe(log, dict(bound.arguments), bool(traces))
                if described:
                    graph = made.traces[-1].concrete.graph
                    self._describe_trace(log, Call(bound.args, bound.kwargs), graph)
        limit = self._job["most_builds"].get(log.key)
        if limit and max(log.traces, log.xla_compiles) > max(limit, log.calls / CALLS_TO_REPAY):
            self._give_up()

    def _describe_trace(self, log: FunctionLog, made: Call, graph: Any) -> None:
        types = list(op_types(graph))
        log.graph_nodes = max(log.graph_nodes, len(types))
        log.graph_ops.update(types)
        log.notes.traced_calls.append(made)
        log.signature = None
        values = tf.nest.flatten([call.args for call in log.notes.traced_calls])
        are_arrays = all(hasattr(v, "__array__") and not hasattr(v, "assign") for v in values)
        if are_arrays and not made.kwargs:
            # They may have no common type, or keys that must not be written into a patch.
            with contextlib.suppress(AttributeError, SyntaxError):
                source = common_signature(log.notes.traced_calls)[1]
                ast.parse(source)
                log.signature = source


def _is_sampled(call: int) -> bool:
    """Whether a call is compared, as are calls 1, 2, 3, 4, 8, 16 and so on."""
    return call <= 3 or not call & (call - 1)


@functools.cache
def _depends_on_mode(op: str | bytes, is_unseeded: bool) -> bool:
    """Whether an op differs by mode. Without a seed, an attempt shows if draws can be repeated."""
    kinds = [ops.WRITES] if is_unseeded else [ops.WRITES, ops.SEEDED]
    return isinstance(op, str) and any(kind.match(op) for kind in kinds)


def _arguments(frame: FrameType) -> dict[str, Any]:
    names, rest, keywords, values = inspect.getargvalues(frame)
    return {name: values[name] for name in [*names, rest, keywords] if name}
