"""Measure what tf.function gains and costs.

Workers import this package beside any TensorFlow release, so it loads the standard library alone
until `check` is asked for.
"""

from typing import TYPE_CHECKING

from tfspeedup.errors import InputError
from tfspeedup.probe.api import Case, Mode, workload

if TYPE_CHECKING:
    from tfspeedup.advice import Advice, Finding, check

__all__ = ["Advice", "Case", "Finding", "InputError", "Mode", "check", "workload"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from tfspeedup import advice

    return getattr(advice, name)
