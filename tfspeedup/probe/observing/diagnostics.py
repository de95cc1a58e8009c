"""What `check` observes around each call: arguments, side effects and loops."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from tfspeedup.probe.loading.calls import Call, signature_of
from tfspeedup.probe.loading.loaded import LoadedSubject
from tfspeedup.probe.observing.arguments import ArgumentLog
from tfspeedup.probe.observing.effects import EffectLog
from tfspeedup.probe.observing.loops import unrolled_loops
from tfspeedup.probe.observing.python_state import PythonState
from tfspeedup.probe.process.channel import Message


class Diagnostics:
    def __init__(self, subject: LoadedSubject) -> None:
        step, folder = subject.case.step, subject.source_folder
        self._signature = signature_of(step)
        self._folder = folder
        self._arguments = ArgumentLog()
        self._state = PythonState(subject.module, step, folder)
        self._effects = EffectLog(subject.job["stdout"], folder)

    @contextlib.contextmanager
    def watching(self, call: Call, outcome: Message) -> Iterator[None]:
        """Adds what it sees to the call's outcome."""
        arguments = self._signature.bind(*call.args, **call.kwargs).arguments
        for name, parameter in self._signature.parameters.items():
            if parameter.kind == parameter.VAR_KEYWORD:  # the caller knows them by their own names
                arguments.update(arguments.pop(name, {}))
        described = self._arguments.describe(arguments)
        changed_between = self._state.changes(arguments)
        with self._effects.recording() as effects:
            yield
        outcome.update(
            arguments=described,
            changed_between=changed_between,
            effects={**self._state.changes(arguments), **effects},
        )

    def report(self, graph: Any) -> Message:
        return {"unrolled_loops": unrolled_loops(graph, self._folder) if graph else []}
