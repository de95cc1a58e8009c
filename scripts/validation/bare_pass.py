"""Builds a workload in the calling process, with a plain tf.function."""

import importlib
import sys
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfspeedup import paths
from tfspeedup.subjects.catalogue import workloads

sys.path.append(str(paths.WORKLOADS))


def bare_case(name: str) -> Any:
    workload = workloads()[name]
    form = {"form": workload.forms[0]} if workload.forms else {}
    builder = getattr(importlib.import_module(workload.path.stem), name)
    return builder(**workload.default_params, **form)


def decorated(step: Callable[..., Any], mode: str) -> Any:
    return step if mode == "eager" else tf.function(step, jit_compile=mode == "xla" or None)


def bare_pass(name: str, mode: str) -> tuple[Callable[[], None], int]:
    """A function that makes each of the workload's calls once, and their number."""
    case = bare_case(name)
    function = decorated(case.step, mode)

    def one_pass() -> None:
        for arguments in case.inputs:
            function(*arguments)

    return one_pass, len(case.inputs)
