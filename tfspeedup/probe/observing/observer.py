"""The untimed pass over a subject's calls. tfspeedup/observations.py describes its reply."""

from __future__ import annotations

import contextlib
import itertools
import re
from pathlib import Path
from typing import Any

from tfspeedup.probe.loading.calls import MAX_CALLS, Call
from tfspeedup.probe.loading.loaded import LoadedSubject
from tfspeedup.probe.loading.seeds import StepRandomness
from tfspeedup.probe.observing.counters import count_python_calls, op_types
from tfspeedup.probe.observing.diagnostics import Diagnostics
from tfspeedup.probe.observing.footprint import FootprintLog
from tfspeedup.probe.observing.snapshot import (
    Snapshot,
    VariableRegistry,
    is_eager_tensor,
    result_leaves,
)
from tfspeedup.probe.observing.xla_log import XlaLog
from tfspeedup.probe.process.channel import Message
from tfspeedup.probe.process.failures import describe_failure

RANDOM_OP = re.compile(r"Random|Multinomial|TruncatedNormal|Sampler|SampleDistorted")


class Observer:
    def __init__(self, subject: LoadedSubject) -> None:
        """Must be made before the subject is loaded."""
        self._subject = subject
        self._registry = VariableRegistry()
        self._footprint = FootprintLog()
        self._callable: Any = None
        self._tensors: list[Any] = []

    def observe(self, limit: int, diagnose: bool, seed_offset: int, arrays: str | None) -> Message:
        """`arrays` is the folder for the values of results and variables."""
        subject = self._subject
        self._prepared = subject.prepare()
        self._xla_log = XlaLog(subject.job["stderr"])
        self._randomness = StepRandomness(seed_offset)
        self._snapshot = Snapshot(Path(arrays or subject.job["scratch"]))
        diagnostics = Diagnostics(subject) if diagnose else None
        subject.counters.reset()
        calls = iter(self._prepared.calls)
        outcomes: list[Message] = []
        made = []
        for call in itertools.islice(calls, limit):
            if len(outcomes) == MAX_CALLS - 1 and subject.calls.is_endless():
                calls = iter([call])  # kept for the warm counts: a replay would hide retracing
                break
            outcomes.append(self._outcome(call, diagnostics))
            if "failure" not in outcomes[-1]:
                made.append(call)
        variables = self._registry.alive()
        reply: Message = {
            "calls": outcomes,
            "variables": [
                {"name": v.name.removesuffix(":0"), **self._snapshot.add(v.read_value())}
                for v in variables
            ],
            "pfor_fallbacks": sorted(subject.counters.pfor_fallbacks),
            "signature": self._prepared.signature,
            "tf32": subject.device.uses_tf32(),
        }
        if made:
            subject.device.verify(self._tensors, variables)
            reply.update(self._graph_facts())
            if diagnostics:
                reply.update(diagnostics.report(subject.counters.last_graph))
            reply.update(self._steady_counts(next(calls, made[0])))
        return {**reply, "footprint": self._footprint.report()}

    def _outcome(self, call: Call, diagnostics: Diagnostics | None) -> Message:
        traced = self._subject.counters.traced
        earlier = len(traced)
        outcome: Message = {}
        result = None
        with diagnostics.watching(call, outcome) if diagnostics else contextlib.nullcontext():
            try:
                with self._randomness.active():
                    if self._callable is None:
                        self._callable = self._prepared.make_callable()
                    result = self._callable(*call.args, **call.kwargs)
            except Exception as error:
                outcome["failure"] = describe_failure(error, self._subject.source_folder)
        outcome.update(traced=traced[earlier:], xla_compiles=self._xla_log.new_compiles())
        if "failure" not in outcome:
            with self._randomness.active():  # reading a dataset may draw numbers
                found = dict(result_leaves(result))
            self._tensors = [leaf for leaf in found.values() if is_eager_tensor(leaf)]
            outcome["result"] = {path: self._snapshot.add(leaf) for path, leaf in found.items()}
        return outcome

    def _graph_facts(self) -> Message:
        graph = self._subject.counters.last_graph
        if graph is None:
            return {}
        ops = list(op_types(graph))
        return {
            "graph_nodes": len(ops),
            "random_ops": any(RANDOM_OP.search(op) for op in ops),
            "constant": not graph.inputs
            and not any(op._is_stateful for op in graph.get_operations()),
        }

    def _steady_counts(self, call: Call) -> Message:
        """What one more call does, now that all is set up."""
        traced = self._subject.counters.traced
        earlier = len(traced)
        try:
            calls, decorated = count_python_calls(lambda: self._callable(*call.args, **call.kwargs))
        except Exception:  # the timed rounds report a function that cannot be called again
            return {}
        return {
            "python_calls": calls,
            "decorated_calls": decorated,
            "graphs_per_call": len(traced) - earlier,
        }
