"""What `check` observes around each call of a trial: arguments, side effects and loops."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, Callable

from tfspeedup.probe.arguments import ArgumentLog
from tfspeedup.probe.calls import Call, signature_of
from tfspeedup.probe.channel import Message
from tfspeedup.probe.effects import EffectLog
from tfspeedup.probe.loops import unrolled_loops
from tfspeedup.probe.python_state import PythonState


class Diagnostics:
    def __init__(
        self, module: ModuleType, step: Callable[..., Any], job: Message, folder: Path
    ) -> None:
        self._signature = signature_of(step)
        self._folder = folder
        self._arguments = ArgumentLog()
        self._state = PythonState(module, step, folder)
        self._effects = EffectLog(job["stdout"], folder)
        self._calls: list[Message] = []

    @contextlib.contextmanager
    def watching(self, call: Call) -> Iterator[None]:
        arguments = self._signature.bind(*call.args, **call.kwargs).arguments
        for name, parameter in self._signature.parameters.items():
            if parameter.kind == parameter.VAR_KEYWORD:  # the caller knows them by their own names
                arguments.update(arguments.pop(name, {}))
        described = self._arguments.describe(arguments)
        changed_between = self._state.changes(arguments)
        with self._effects.recording() as effects:
            yield
        self._calls.append(
            {
                "arguments": described,
                "changed_between": changed_between,
                "effects": {**self._state.changes(arguments), **effects},
            }
        )

    def report(self, graph: Any) -> Message:
        loops = unrolled_loops(graph, self._folder) if graph else []
        return {"calls": self._calls, "unrolled_loops": loops}
