"""The untimed pass over a case's calls that finds its results, its errors and its counts."""

from __future__ import annotations

import contextlib
import itertools
import re
from pathlib import Path
from typing import Any

from tfspeedup.probe.channel import Message
from tfspeedup.probe.counters import TraceCounters, count_python_calls, op_types
from tfspeedup.probe.devices import Device
from tfspeedup.probe.failures import describe_failure
from tfspeedup.probe.modes import Prepared
from tfspeedup.probe.seeds import StepRandomness
from tfspeedup.probe.snapshot import Snapshot, VariableRegistry, is_eager_tensor, result_leaves
from tfspeedup.probe.xla_log import XlaLog

RANDOM_OP = re.compile(r"Random|Multinomial|TruncatedNormal|Sampler|SampleDistorted")


class Trial:
    def __init__(
        self, prepared: Prepared, counters: TraceCounters, job: Message, source_folder: Path
    ) -> None:
        self._prepared = prepared
        self._counters = counters
        self._source_folder = source_folder
        self._xla_log = XlaLog(job["stderr"])
        self._randomness = StepRandomness(job["seed_offset"])
        self._snapshot = Snapshot()
        self._arrays_path = str(Path(job["scratch"]) / "arrays.npz")
        self._callable: Any = None
        self._tensors: list[Any] = []

    def run(self, limit: int, device: Device, registry: VariableRegistry, watcher: Any) -> Message:
        """`watcher`, if any, is a Diagnostics that observes each call."""
        calls = iter(self._prepared.calls)
        outcomes, made = [], []
        for call in itertools.islice(calls, limit):
            with watcher.watching(call) if watcher else contextlib.nullcontext():
                outcomes.append(self._outcome(call))
            if "failure" not in outcomes[-1]:
                made.append(call)
        variables = registry.alive()
        reply: Message = {
            "calls": outcomes,
            "variables": [
                {"name": v.name.removesuffix(":0"), **self._snapshot.add(v.read_value())}
                for v in variables
            ],
            "pfor_fallbacks": sorted(self._counters.pfor_fallbacks),
            "signature": self._prepared.signature,
            "tf32": device.uses_tf32(),
        }
        self._snapshot.save(self._arrays_path)
        if made:
            device.verify(self._tensors, variables)
            reply.update(self._graph_facts())
            if watcher:
                reply["diagnostics"] = watcher.report(self._counters.last_graph)
            reply.update(self._steady_counts(next(calls, made[0])))
        return reply

    def _outcome(self, call: Any) -> Message:
        traces = self._counters.traces
        try:
            with self._randomness.active():
                if self._callable is None:
                    self._callable = self._prepared.make_callable()
                found = dict(result_leaves(self._callable(*call.args, **call.kwargs)))
            self._tensors = [leaf for leaf in found.values() if is_eager_tensor(leaf)]
            outcome = {"result": {path: self._snapshot.add(leaf) for path, leaf in found.items()}}
        except Exception as error:
            outcome = {"failure": describe_failure(error, self._source_folder)}
        return {
            **outcome,
            "traces": self._counters.traces - traces,
            "xla_compiles": self._xla_log.new_compiles(),
        }

    def _graph_facts(self) -> Message:
        graph = self._counters.last_graph
        if graph is None:
            return {}
        ops = list(op_types(graph))
        random_ops = any(RANDOM_OP.search(op) for op in ops)
        return {
            "graph_nodes": len(ops),
            "random_ops": random_ops,
            "constant": not graph.inputs
            and not any(op._is_stateful for op in graph.get_operations()),
        }

    def _steady_counts(self, call: Any) -> Message:
        """What one more call does, now that all is set up."""
        traces = self._counters.traces
        try:
            python_calls = count_python_calls(lambda: self._callable(*call.args, **call.kwargs))
        except Exception:  # the timed rounds report a function that cannot be called again
            return {}
        return {"python_calls": python_calls, "graphs_per_call": self._counters.traces - traces}
