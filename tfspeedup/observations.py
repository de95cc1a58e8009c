"""What one untimed run of an arm showed: its results, counts and effects.

A worker sends this, and judges read it. The record keeps the counts and what the judges decided.
"""

from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

FailureKind = Literal[
    "raises", "crashes", "timeout", "out-of-memory", "bad-target", "skip", "misplaced"
]
Arguments = dict[str, dict[str, str]]
"""For each place in a call's arguments, the properties on which tf.function chooses a trace."""


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Failure(Model):
    kind: FailureKind
    reason: str
    line: str | None = None


class Leaf(Model):
    """One tensor or other value in a result, or one variable."""

    array: int | None = None
    """The number under which its value is stored."""
    dtype: str | None = None
    """None for a Python or NumPy value, for which tf.function picks one."""
    other: str | None = None
    """What it is, if it has no array."""
    opaque: bool = False
    """It has content that could not be read."""
    name: str | None = None


class CallOutcome(Model):
    result: dict[str, Leaf] = {}
    """By the expression that reaches each leaf."""
    failure: Failure | None = None
    traced: list[str] = []
    """The name of the function, for each trace that is not inside another."""
    xla_compiles: int = 0
    # The rest is observed only on request.
    arguments: Arguments = {}
    changed_between: dict[str, str] = {}
    """Python state that changed since the call before."""
    effects: dict[str, str] = {}
    """The kind of each side effect, by its name."""

    @property
    def traces(self) -> int:
        return len(self.traced)


class UnrolledLoop(Model):
    line: str
    copies: int
    nodes: int


class Footprint(Model):
    """The files outside its environment that the subject used, by absolute path."""

    code: list[str] = []
    read: list[str] = []
    written: list[str] = []


class Observation(Model):
    failure: Failure | None = None
    """Why the arm as a whole could not be observed."""
    loaded: bool = False
    written: str | None = None
    """The mode that the function's own decorator asks for."""
    expected_traces: int | None = None
    calls: list[CallOutcome] = []
    variables: list[Leaf] = []
    arrays: Path | None = None
    footprint: Footprint = Footprint()
    private_bytes: int = 0
    tf32: bool = False
    signature: str | None = None
    """Source text of a generated input_signature."""
    graph_nodes: int | None = None
    random_ops: bool = False
    constant: bool = False
    pfor_fallbacks: list[str] = []
    unrolled_loops: list[UnrolledLoop] = []
    python_calls: int | None = None
    graphs_per_call: int | None = None
    decorated_calls: list[str] = []
    """The tf.functions that a warm call runs."""

    @property
    def raising_calls(self) -> list[int]:
        return [index for index, call in enumerate(self.calls) if call.failure]

    @property
    def traces(self) -> int:
        return sum(call.traces for call in self.calls)

    def value(self, leaf: Leaf) -> np.ndarray:
        """Read when it is needed, since a model's variables can take gigabytes."""
        assert self.arrays
        return np.load(self.arrays / f"{leaf.array}.npy")
