"""Decides whether an arm computed what eager did. Pure."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfspeedup.probe.channel import Message

# Relative tolerances. Fusion and reordering change rounding, and training steps compound it.
TOLERANCES = {"float64": 1e-7, "complex128": 1e-7, "float16": 2e-2, "bfloat16": 5e-2}
FLOAT32_TOLERANCE = 1e-3
TF32_TOLERANCE = 2e-2
# Terms that cancel leave an error that is small beside the terms, not beside their sum. An element
# may be off by this share of the tolerance times the largest element, or times MIN_SCALE.
CANCELLATION_SHARE = 0.1
MIN_SCALE = 0.01


@dataclass(frozen=True)
class TrialResult:
    """A worker's reply to `trial`, with the arrays that it refers to."""

    reply: Message
    arrays: Mapping[str, np.ndarray]

    @property
    def calls(self) -> list[Message]:
        return self.reply["calls"]

    @property
    def raising_calls(self) -> list[int]:
        return [index for index, call in enumerate(self.calls) if "failure" in call]


@dataclass(frozen=True)
class Difference:
    place: str
    text: str
    in_values: bool = False
    """Only the values differ, which randomness can explain."""


def differences(eager: TrialResult, other: TrialResult, variables: bool) -> Iterator[Difference]:
    """In the order of the calls. Calls on which only `other` raises are not for this to judge."""
    for number, (expected, found) in enumerate(zip(eager.calls, other.calls, strict=False), 1):
        if "failure" in found:
            continue
        if "failure" in expected:
            error = expected["failure"]["reason"].split(":")[0]
            yield Difference("result", f"call {number} raises {error} eagerly, but returns here")
        elif expected["result"].keys() != found["result"].keys():
            paths = [", ".join(list(call["result"])[:4]) or "nothing" for call in (found, expected)]
            yield Difference("result", f"call {number} returns {paths[0]}, but {paths[1]} eagerly")
        else:
            for path, leaf in expected["result"].items():
                if mismatch := _mismatch(eager, leaf, other, found["result"][path]):
                    yield Difference(path, f"call {number}: {path} {mismatch[0]}", mismatch[1])
    if variables:
        yield from _variable_differences(eager, other)


def _variable_differences(eager: TrialResult, other: TrialResult) -> Iterator[Difference]:
    expected, found = eager.reply["variables"], other.reply["variables"]
    if len(expected) != len(found):
        yield Difference("variables", f"it has {len(found)} variables, but {len(expected)} eagerly")
        return
    for number, (ours, theirs) in enumerate(zip(expected, found, strict=True), 1):
        if mismatch := _mismatch(eager, ours, other, theirs):
            place = f"variable {number} ({ours['name']})"
            text = f"after {len(eager.calls)} calls, {place} {mismatch[0]}"
            yield Difference(f"variable {number}", text, mismatch[1])


def _mismatch(
    eager: TrialResult, ours: Message, other: TrialResult, theirs: Message
) -> tuple[str, bool] | None:
    """How a leaf differs, and whether only its values do."""
    if "array" not in ours or "array" not in theirs:
        kinds = [leaf.get("other", "a tensor") for leaf in (theirs, ours)]
        return None if kinds[0] == kinds[1] else (f"is {kinds[0]}, but {kinds[1]} eagerly", False)
    expected, found = eager.arrays[ours["array"]], other.arrays[theirs["array"]]
    if ours["dtype"] and theirs["dtype"] and ours["dtype"] != theirs["dtype"]:
        return f"has dtype {theirs['dtype']}, but {ours['dtype']} eagerly", False
    if expected.shape != found.shape:
        return f"has shape {found.shape}, but {expected.shape} eagerly", True
    tolerance = TOLERANCES.get(theirs["dtype"] or ours["dtype"] or "float32") or (
        TF32_TOLERANCE if eager.reply["tf32"] else FLOAT32_TOLERANCE
    )
    close = _close(expected, found, tolerance)
    if close.all():
        return None
    index = np.unravel_index(np.argmin(close), close.shape)
    where = f"at {list(map(int, index))} " if index else ""
    return f"{where}is {_show(found[index])}, but {_show(expected[index])} eagerly", True


def _close(expected: np.ndarray, found: np.ndarray, tolerance: float) -> np.ndarray:
    kinds = {expected.dtype.kind, found.dtype.kind}
    if "S" in kinds or not kinds & {"f", "c"}:
        return np.asarray(expected == found)
    magnitudes = np.abs(expected[np.isfinite(expected)].astype(complex))
    slack = tolerance * CANCELLATION_SHARE * magnitudes.max(initial=MIN_SCALE)
    return np.asarray(np.isclose(found, expected, rtol=tolerance, atol=slack, equal_nan=True))


def _show(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, np.floating) else repr(value.item())[:40]
