"""The names that a file of workloads imports: `workload`, `Case` and `Mode`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Callable, TypeVar

from tfspeedup.modes import DEFAULT_MODES

Builder = TypeVar("Builder", bound=Callable[..., "Case"])


@dataclass(frozen=True)
class Mode:
    """The mode being measured, for a workload that places `tf.function` itself."""

    name: str
    decorate: Callable[..., Any]
    """`tf.function` with this mode's options. In `eager` it returns the function unchanged."""


@dataclass(frozen=True)
class Case:
    """An undecorated function and the calls made to it."""

    step: Callable[..., Any]
    inputs: Iterable[Any]
    """The argument tuple of each call. A list is replayed; an endless iterator never repeats."""
    traces: int | Mapping[str, int] | None = None
    """Traces expected over the first 8 calls: one count, or one per mode."""
    decorated: bool = False
    """True if the workload has already applied `Mode.decorate` wherever it belongs."""


def workload(
    builder: Any = None,
    /,
    *,
    forms: Sequence[str] = (),
    modes: Sequence[str] | Mapping[str, Sequence[str]] = DEFAULT_MODES,
    default: int | None = None,
    baseline: str | None = None,
    quick: bool = False,
    parallel: bool = False,
    replicas: int | str = 0,
    workers: int = 1,
    gpu: bool = True,
    needs: Sequence[str] = (),
    **sweep: Sequence[int],
) -> Callable[[Builder], Builder]:
    """Mark a function that builds a `Case`. docs/workloads.md explains each option.

    The catalogue reads the options from the source without running it, so they must be literals.
    """

    def mark(function: Any) -> Any:
        function.hardware_needs = tuple(needs)
        return function

    return mark(builder) if builder else mark
