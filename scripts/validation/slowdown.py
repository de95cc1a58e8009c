"""Slows every call of a tf.function by a share of its own time. A .pth file loads this module."""

import importlib.machinery
import sys
import time
from typing import Any

MODULE = "tensorflow.python.eager.polymorphic_function.polymorphic_function"


class _PatchOnImport:
    def __init__(self, share: float) -> None:
        self._share = share

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name != MODULE:
            return None
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_patch(module: Any) -> None:
            execute(module)
            module.Function.__call__ = _slowed(module.Function.__call__, self._share)

        spec.loader.exec_module = execute_and_patch
        return spec


def _slowed(call: Any, share: float) -> Any:
    clock = time.perf_counter

    def slowed(*args: Any, **kwargs: Any) -> Any:
        start = clock()
        result = call(*args, **kwargs)
        end = start + (clock() - start) * (1 + share)
        while clock() < end:
            pass
        return result

    return slowed


def install(share: float) -> None:
    sys.meta_path.insert(0, _PatchOnImport(share))
