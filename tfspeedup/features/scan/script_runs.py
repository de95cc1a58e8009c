"""What one run of a script showed."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from tfspeedup import system
from tfspeedup.features.scan.function_calls import FunctionCalls, Place
from tfspeedup.records.observations import CallOutcome, Failure, Leaf, Observation
from tfspeedup.stats.tolerance import tolerance_for

# Work of fewer ops than this gains nothing from a graph.
FEWEST_OPS = 3
TRACING_S_PER_OP = 0.002
FEWEST_CALLS_PER_TRACE, MOST_CALLS_PER_TRACE = 4, 20
FILE_ARRAYS = "files"
"""The folder below a run's arrays that holds those of its files."""


class WrittenFile(BaseModel, extra="forbid"):
    kind: Literal["created", "changed", "deleted"]
    text: str | None = None
    digest: str | None = None
    """It stands for the bytes of a file that is not text, or too long."""
    content: Path | None = None
    """Where such a file lies, until its run's layer is removed."""
    values: dict[str, Leaf] | None = None
    """What such a file holds, if its format is known."""


class KerasSite(BaseModel, extra="forbid"):
    """The calls that one line of the user's makes to `fit`, `predict` or `evaluate`."""

    file: str
    line: int
    method: str
    calls: int
    seconds: float
    rows: dict[str, int | None]
    """The most rows of `x`, `x[0]` and `y`. None if it was ever something other than an array."""
    single_batches: int
    """The calls whose rows made one batch."""
    compiled_at: Place | None = None
    """Where its model was compiled."""


class Replay(BaseModel, extra="forbid"):
    """The times of one call or lap. `outside_s` stays if its own Python does."""

    eager_s: float = 0
    replay_s: float = 0
    outside_s: float = 0
    obstacle: str | None = None


class ScriptRun(BaseModel, extra="forbid"):
    ending: Literal["finished", "cut", "stopped", "rebuilds", "crashed"]
    """A cut is at `cut_at`, where other runs can end too. A stop is wherever the time ran out."""
    cut_at: tuple[str, int] | None = None
    """A loop, and the lap that did not start."""
    failure: Failure | None = None
    status: int = 0
    seconds: float = 0
    """From the end of TensorFlow's import, without the watcher's own work."""
    cpu_seconds: float = 0
    overhead_s: float = 0
    peak_memory_bytes: int = 0
    files: list[str] = []
    """The user's source files that it loaded."""
    functions: dict[str, FunctionCalls] = {}
    open_calls: list[str] = []
    """The functions that were running when it ended."""
    laps: dict[str, int] = {}
    keras_calls: list[KerasSite] = []
    replays: dict[str, Replay] = {}
    input_s: float | None = None
    """How long it waited for datasets. None if this build of TensorFlow does not say."""
    agreements: list[bool] = []
    """For each call with a control, whether the graph did what eager code did from that state."""
    same_draws: bool = False
    other_draws: bool = False
    forced_eager: bool = False
    starts_processes: bool = False
    missed_network: bool = False
    """It tried to use the network, and had none."""
    used_gpu: bool | None = None
    """None unless it was meant to run on one."""
    tf32: bool = False
    variables: list[Leaf] = []
    skipped_variables: int = 0
    arrays: Path | None = None
    stdout: str = ""
    stderr: str = ""
    written: dict[str, WrittenFile] | None = None
    """By path. None for a timed run without a sandbox, where nothing notes them."""

    @property
    def cost(self) -> float:
        """Seconds, less any wait for a core: what steers the search on a busy machine."""
        return (
            self.seconds
            if self.used_gpu
            else min(self.seconds, self.cpu_seconds + system.CPU_TICK_S)
        )

    @property
    def tolerance(self) -> float:
        """How far a number that it prints may be off, as a share."""
        return tolerance_for([], self.tf32)

    def share(self, seconds: float) -> float:
        return min(1, seconds / self.seconds) if self.seconds else 0

    def calls_of(self, key: str) -> FunctionCalls:
        return self.functions.get(key) or FunctionCalls(key=key)

    def calls_per_trace(self, ops: int, seconds: float) -> float:
        """Estimate what a trace of this eager work costs, in calls. With large ops it is few."""
        busy_s = seconds * self.cost / self.seconds if self.cost else seconds
        estimate = TRACING_S_PER_OP * ops / busy_s if busy_s else MOST_CALLS_PER_TRACE
        return min(max(estimate, FEWEST_CALLS_PER_TRACE), MOST_CALLS_PER_TRACE)

    def eager_seconds(self, calls: FunctionCalls) -> float:
        """Return a function's time outside the user's graphs, or 0 if it only feeds them."""
        graphs = [callee for callee in map(self.calls_of, calls.callees) if callee.wrappers]
        only_feeds = calls.ops < FEWEST_OPS * sum(graph.ops for graph in graphs)
        return 0 if only_feeds else sum(calls.line_seconds.values())

    def observation(self, results: list[dict[str, Leaf]], variables: bool = False) -> Observation:
        calls = [CallOutcome(result=result) for result in results]
        kept = self.variables if variables else []
        return Observation(calls=calls, variables=kept, arrays=self.arrays, tf32=self.tf32)

    def file_observation(self, values: dict[str, Leaf]) -> Observation:
        arrays = self.arrays and self.arrays / FILE_ARRAYS
        return Observation(calls=[CallOutcome(result=values)], arrays=arrays, tf32=self.tf32)
