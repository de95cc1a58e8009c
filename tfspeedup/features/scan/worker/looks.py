"""Looks at what some calls do in Python, and at what changes between them, as `check` does."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import Callable

from tfspeedup.features.scan.worker.function_log import FunctionLog
from tfspeedup.tf.masking import masked_effects
from tfspeedup.worker.observing.effects import EffectLog
from tfspeedup.worker.observing.python_state import PythonState

# Of a long call, only so much is followed function by function. Its changes and its output are
# still seen.
LONGEST_PROFILE_S = 0.2
# After so many looks, large arrays are only sampled.
WHOLE_LOOKS = 4


class Looks:
    def __init__(
        self,
        stdout: str,
        root: Path,
        off_the_clock: Callable[[], contextlib.AbstractContextManager],
    ) -> None:
        self._effects, self._root, self._off_the_clock = (
            EffectLog(stdout, root),
            root,
            off_the_clock,
        )
        self._profiled_until: float | None = None
        self.is_looking = False

    def end_a_long_profile(self) -> None:
        if self._profiled_until and time.perf_counter() > self._profiled_until:
            sys.setprofile(None)
            self._profiled_until = None

    @contextlib.contextmanager
    def at_call(self, log: FunctionLog, frame: FrameType) -> Iterator[None]:
        notes, self.is_looking = log.notes, True
        # It is slow, so only calls 2, 3, 7, 15... get it. Each comes just before one whose result
        # is compared, and so can tell what changed if that differs.
        notes.next_look = 2 ** (log.calls + 1).bit_length() - 1
        reachable = {k: v for k, v in frame.f_locals.items() if not k.startswith("_tfs_")}
        module = sys.modules.get(frame.f_globals.get("__name__", ""), sys.modules["__main__"])
        # It is given no function, since the frame has the function's variables.
        notes.state = notes.state or PythonState(module, lambda: None, self._root, WHOLE_LOOKS)
        with self._off_the_clock(), contextlib.suppress(Exception):
            log.changed_between.update(changed := notes.state.changes(reachable))
            log.held.update((path, notes.state.holds(path)) for path in changed)
        self._profiled_until = time.perf_counter() + LONGEST_PROFILE_S
        with self._effects.recording() as effects:
            yield
        self._profiled_until = None
        with self._off_the_clock():
            log.effects.update(masked_effects(effects, reachable, self._root))
            with contextlib.suppress(Exception):
                log.effects.update(notes.state.changes(reachable))
        self.is_looking = False
