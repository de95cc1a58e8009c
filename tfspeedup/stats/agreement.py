"""Decides whether one observed arm computed what another did."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tfspeedup.observations import Leaf, Observation

# Relative tolerances. Fusion and reordering change rounding, and training steps compound it.
TOLERANCES = {"float64": 1e-7, "complex128": 1e-7, "float16": 2e-2, "bfloat16": 5e-2}
FLOAT32_TOLERANCE = 1e-3
TF32_TOLERANCE = 2e-2
# Terms that cancel leave an error that is small beside the terms, not beside their sum. An element
# may be off by this share of the tolerance times the largest element, or times MIN_SCALE.
CANCELLATION_SHARE = 0.1
MIN_SCALE = 0.01
MAX_NAMED_PLACES = 3


@dataclass(frozen=True)
class Difference:
    place: str
    text: str
    in_values: bool = False
    """Only the values differ, which randomness can explain."""
    absolute: float | None = None
    """The largest difference between two finite entries."""
    relative: float | None = None
    """That difference, over the larger of those two entries."""


def differences(
    reference: Observation, other: Observation, variables: bool, there: str = "eagerly"
) -> Iterator[Difference]:
    """In the order of the calls. Calls on which only `other` raises are not for this to judge."""
    for number, (expected, found) in enumerate(zip(reference.calls, other.calls, strict=False), 1):
        if found.failure:
            continue
        if expected.failure:
            error = expected.failure.reason.split(":")[0]
            yield Difference("raising", f"call {number} raises {error} {there}, but returns here")
        elif expected.result.keys() != found.result.keys():
            paths = [", ".join(list(call.result)[:4]) or "nothing" for call in (found, expected)]
            yield Difference("result", f"call {number} returns {paths[0]}, but {paths[1]} {there}")
        else:
            for path, leaf in expected.result.items():
                if mismatch := _mismatch(reference, leaf, other, found.result[path]):
                    text = f"call {number}: {path} {mismatch.text} {there}"
                    yield replace(mismatch, place=path, text=text)
    if variables:
        yield from _variable_differences(reference, other, there)


def _variable_differences(
    reference: Observation, other: Observation, there: str
) -> Iterator[Difference]:
    expected, found = reference.variables, other.variables
    if len(expected) != len(found):
        yield Difference("variables", f"it has {len(found)} variables, but {len(expected)} {there}")
        return
    for number, (ours, theirs) in enumerate(zip(expected, found, strict=True), 1):
        if mismatch := _mismatch(reference, ours, other, theirs):
            place = f"variable {number} ({ours.name})"
            text = f"after {len(reference.calls)} calls, {place} {mismatch.text} {there}"
            yield replace(mismatch, place=f"variable {number}", text=text)


def _mismatch(
    reference: Observation, ours: Leaf, other: Observation, theirs: Leaf
) -> Difference | None:
    if ours.array is None or theirs.array is None:
        kinds = [leaf.other or "a tensor" for leaf in (theirs, ours)]
        return None if kinds[0] == kinds[1] else Difference("", f"is {kinds[0]}, but {kinds[1]}")
    if ours.dtype and theirs.dtype and ours.dtype != theirs.dtype:
        return Difference("", f"has dtype {theirs.dtype}, but {ours.dtype}")
    expected, found = reference.value(ours), other.value(theirs)
    if expected.shape != found.shape:
        return Difference("", f"has shape {found.shape}, but {expected.shape}", in_values=True)
    tolerance = TOLERANCES.get(theirs.dtype or ours.dtype or "float32") or (
        TF32_TOLERANCE if reference.tf32 else FLOAT32_TOLERANCE
    )
    close = _close(expected, found, tolerance)
    if close.all():
        return None
    index = np.unravel_index(np.argmin(close), close.shape)
    where = f"at {list(map(int, index))} " if index else ""
    text = f"{where}is {_show(found[index])}, but {_show(expected[index])}"
    return Difference("", text, True, *_size(expected[~close], found[~close]))


def _close(expected: np.ndarray, found: np.ndarray, tolerance: float) -> np.ndarray:
    kinds = {expected.dtype.kind, found.dtype.kind}
    if "S" in kinds or not kinds & {"f", "c"}:
        return np.asarray(expected == found)
    largest = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
    slack = tolerance * CANCELLATION_SHARE * max(largest, MIN_SCALE)
    return np.asarray(np.isclose(found, expected, rtol=tolerance, atol=slack, equal_nan=True))


def _size(expected: np.ndarray, found: np.ndarray) -> tuple[float | None, float | None]:
    if "S" in (expected.dtype.kind, found.dtype.kind):
        return None, None
    pairs = np.stack([expected, found]).astype(np.result_type(expected, found, float))
    pairs = pairs[:, np.isfinite(pairs).all(axis=0)]
    gaps = np.abs(pairs[0] / 2 - pairs[1] / 2)  # halves cannot overflow
    if not gaps.any():
        return None, None
    half = float(gaps.max())
    return min(2 * half, np.finfo(float).max), 2 * (half / abs(pairs[:, gaps.argmax()]).max())


def _show(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, np.floating) else repr(value.item())[:40]


def _places(observation: Observation) -> Iterator[tuple[str, Leaf]]:
    for call in observation.calls:
        yield from call.result.items()
    for number, leaf in enumerate(observation.variables, 1):
        yield f"variable {number} ({leaf.name})", leaf


def places_with_nan(observation: Observation, or_infinity: bool = False) -> list[str]:
    def has_any(value: np.ndarray) -> bool:
        if value.dtype.kind not in "fc":
            return False
        return bool((~np.isfinite(value) if or_infinity else np.isnan(value)).any())

    found = (
        p for p, leaf in _places(observation) if leaf.array and has_any(observation.value(leaf))
    )
    return list(dict.fromkeys(found))


def unchecked(observation: Observation) -> list[str]:
    """What agreement with this observation does not show."""
    places = list(_places(observation))
    notes = []
    if opaque := [f"{place} ({leaf.other})" for place, leaf in places if leaf.opaque]:
        notes.append(f"{named(opaque)} could not be read, and so was not compared")
    if with_nan := places_with_nan(observation):
        notes.append(f"{named(with_nan)} holds NaN, where there is no value to compare")
    if not any(leaf.array or leaf.opaque for _, leaf in places):
        notes.append("it returns no value and has no variable, so nothing was compared")
    return notes


def named(places: list[str]) -> str:
    distinct = list(dict.fromkeys(places))
    more = len(distinct) - MAX_NAMED_PLACES
    return ", ".join(distinct[:MAX_NAMED_PLACES]) + (f" and {more} more" if more > 0 else "")
