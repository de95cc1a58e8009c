"""Numbers as people read them, with no more digits than the measurement supports."""

import math
from collections.abc import Callable

from tfspeedup.stats.estimates import Estimate
from tfspeedup.stats.summary import Summary

METRIC_NAMES = {
    "steady_s": "per call",
    "first_call_s": "first call",
    "trace_s": "tracing",
    "as_called_s": "as called",
}


def number(value: float, digits: int = 3) -> str:
    if value == 0:
        return "0"
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:,.{max(0, digits - 1 - math.floor(math.log10(abs(rounded))))}f}"


def seconds(value: float | Estimate | None, digits: int = 3) -> str:
    if value is None:
        return ""
    value = value.value if isinstance(value, Estimate) else value
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if abs(value) >= 0.9995 * size:
            return f"{number(value / size, digits)} {unit}"
    return f"{number(value * 1e9, digits)} ns"


def seconds_with_error(estimate: Estimate | None) -> str:
    if not estimate:
        return ""
    error = f"{estimate.half_width:.0%}" if estimate.half_width < 1 else ">99%"
    return f"{seconds(estimate)} ±{error}"


def size(value: float | None) -> str:
    if value is None:
        return ""
    return f"{number(value / 1e6, 2)} MB" if abs(value) >= 1e6 else f"{number(value / 1e3, 2)} kB"


def with_range(show: Callable[[float], str], estimate: Estimate | None) -> str:
    if not estimate:
        return ""
    return f"{show(estimate.value)} ({show(estimate.low)} to {show(estimate.high)})"


def _factor(value: float) -> str:
    return number(value, 3 if value >= 1 else 2)


def times(estimate: Estimate | None) -> str:
    return f"{_factor(estimate.value)}x" if estimate else ""


def bounds(estimate: Estimate | None) -> str:
    return f"{_factor(estimate.low)}-{_factor(estimate.high)}" if estimate else ""


def times_with_bounds(estimate: Estimate | None) -> str:
    return f"{times(estimate)} ({bounds(estimate)})" if estimate else ""


def percent_change(estimate: Estimate) -> str:
    return f"{estimate.value - 1:+.1%} ({estimate.low - 1:+.1%} to {estimate.high - 1:+.1%})"


def break_even(summary: Summary) -> str:
    if not summary.speedup:
        return ""
    if not summary.speedup.excludes(1):
        return "unclear"
    calls = summary.break_even_calls
    return "never" if calls is None else f"{float(f'{calls:.2g}'):,.0f}"
