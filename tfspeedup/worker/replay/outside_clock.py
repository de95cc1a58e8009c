"""Times the Python that may stay when the ops of a call have moved into a graph."""

from __future__ import annotations

import functools
import sys
import time
from types import FrameType
from typing import Any

from tfspeedup.tf.own_code import is_library

FRAMEWORKS = ("tensorflow", "keras", "tf_keras")
# A shorter stay outside TensorFlow is the step from one op to the next, and the tracer's own cost.
GLUE_S = 10e-6


class OutsideClock:
    """Times the user's own code in a block. Other libraries count as the code that called them."""

    def __init__(self) -> None:
        self.seconds, self._is_outside, self._since = 0.0, False, 0.0

    def __enter__(self) -> OutsideClock:
        self._switch()
        sys.settrace(self._enter)
        return self

    def __exit__(self, *exception: object) -> None:
        sys.settrace(None)
        self._switch()

    def _enter(self, frame: FrameType, event: str, _: Any) -> Any:
        if self._is_outside:
            crosses = frame.f_globals.get("__name__", "").partition(".")[0] in FRAMEWORKS
        else:
            crosses = _is_users(frame.f_code.co_filename)
        if not crosses:
            return None
        frame.f_trace_lines = False
        self._switch()
        return self._leave

    def _leave(self, frame: FrameType, event: str, _: Any) -> Any:
        if event == "return":
            self._switch()
        return self._leave

    def _switch(self) -> None:
        stay = time.perf_counter() - self._since
        if self._is_outside and stay > GLUE_S:
            self.seconds += stay
        self._is_outside, self._since = not self._is_outside, time.perf_counter()


@functools.cache
def _is_users(filename: str) -> bool:
    return not (is_library(filename) or filename == "<string>")
