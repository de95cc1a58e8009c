"""What one untimed run of an arm showed: its results, counts and effects.

A worker sends this, and judges read it. The record keeps the counts and what the judges decided.
"""

from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict

from tfspeedup.records.call_outcomes import CallOutcome as CallOutcome
from tfspeedup.records.call_outcomes import Clue as Clue
from tfspeedup.records.call_outcomes import Failure as Failure
from tfspeedup.records.call_outcomes import FailureKind as FailureKind
from tfspeedup.records.call_outcomes import InnerCall as InnerCall
from tfspeedup.records.call_outcomes import Leaf as Leaf
from tfspeedup.records.call_outcomes import StateRead as StateRead
from tfspeedup.records.call_outcomes import read_leaf
from tfspeedup.records.events import Arguments as Arguments
from tfspeedup.records.experiments import Imitation
from tfspeedup.records.footprint import Footprint


class StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid")


class InnerFunction(StrictModel):
    """A tf.function that the subject calls."""

    name: str
    line: str
    """Where it is defined, or for a library's function, where the subject reaches it."""
    is_own: bool
    call_count: int
    calls: list[InnerCall]
    """The first ones, and the later ones that traced or compiled."""


class Growth(StrictModel):
    """What stays behind per call, once the function is warm. All zero if nothing keeps growing."""

    calls: int
    bytes: float = 0
    graphs: float = 0
    functions: float = 0
    seeded_bytes: float = 0
    """What TensorFlow keeps for eager random ops, and only while a global seed is set."""


class UnrolledLoop(StrictModel):
    line: str
    copies: int
    nodes: int
    in_library: bool = False
    has_own_weights: bool = False
    """Each copy reads other variables, as in a loop over layers."""


class Definition(StrictModel):
    """A `def` in the user's code."""

    file: str
    """The file's name, without its folder."""
    line: int
    name: str


class Observation(StrictModel):
    failure: Failure | None = None
    """Why the arm as a whole could not be observed."""
    loaded: bool = False
    settings: dict[str, str] = {}
    written: str | None = None
    """The mode that the function's own decorator asks for."""
    definition: Definition | None = None
    """Where a decorator would be written. A layer, a lambda or a partial has no such place."""
    is_layer_call: bool = False
    """It is the `call` of a Keras layer or model, and so is called through that."""
    is_traced_on_import: bool = False
    keras_step: str | None = None
    """The method, such as train_on_batch, whose own graph does all of a call's work."""
    decorates_itself: bool = False
    """It is a workload that places tf.function itself."""
    saved_graph: bool = False
    """It is a loaded SavedModel, or another graph that has no eager form."""
    model_inputs: str | None = None
    expected_traces: int | None = None
    calls: list[CallOutcome] = []
    more_calls: bool = False
    """The inputs go on past the calls that were made."""
    variables: list[Leaf] = []
    arrays: Path | None = None
    footprint: Footprint = Footprint()
    private_bytes: int = 0
    missed_network: bool = False
    """It tried to use the network, and had none."""
    tf32: bool = False
    signature: str | None = None
    """Source text of a generated input_signature."""
    graph_nodes: int | None = None
    precision: str | None = None
    """The narrowest floating-point dtype that it is known to compute in."""
    random_ops: bool = False
    unmatched_draws: bool = False
    """It has random ops that draw differently in each mode."""
    reads_outside: bool = False
    """Its graph calls Python, or reads the clock, a file or a dataset."""
    has_checks: bool = False
    """Its graph holds assertions or check_numerics."""
    user_seed: bool = False
    """The subject has set TensorFlow's global seed."""
    constant: bool = False
    pfor_fallbacks: list[str] = []
    unrolled_loops: list[UnrolledLoop] = []
    python_calls: int | None = None
    eager_ops: int | None = None
    graphs_per_call: int | None = None
    decorated_calls: list[str] = []
    """The tf.functions that a warm call runs."""
    functions: list[InnerFunction] = []
    state_reads: list[StateRead] = []
    clues: list[Clue] = []
    imitations: list[Imitation] = []
    """The ones that would change something in its calls."""
    is_differentiable: bool = False
    """Only a run that takes gradients finds this out."""
    linked_results: list[str] = []
    """The results by which a caller can differentiate the others. The same run finds these."""
    caller_that_differentiates: str | None = None
    """A line of the user's that takes a gradient by one of its results."""
    effect_lines: dict[str, str] = {}
    """The line behind each side effect, where one was found."""
    growth: Growth | None = None
    """None if it was not measured."""

    @property
    def raising_calls(self) -> list[int]:
        return [index for index, call in enumerate(self.calls) if call.failure]

    @property
    def traces(self) -> int:
        return sum(call.traces for call in self.calls)

    def clue(self, kind: str) -> str | None:
        return next((clue.line for clue in self.clues if clue.kind == kind), None)

    def value(self, leaf: Leaf) -> np.ndarray:
        """Read a leaf's value, and no sooner, since a model's variables can take gigabytes."""
        assert self.arrays
        return read_leaf(self.arrays, leaf)
