"""The record: all that one run measured about one case. docs/results.md describes the format."""

import datetime
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, model_validator

FORMAT = 1
FULL_ROUNDS = 7

Status = Literal["ok", "unsupported", "differs", "failed", "skipped"]
Seconds = Annotated[float, Field(gt=0)]


class Model(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class Machine(Model):
    name: str = Field(pattern=r"^\w[\w.-]*$")
    cpu: str
    cores: int
    memory_bytes: int
    os: str
    arch: str


class Layout(Model):
    pinned: bool
    caller_cores: list[int]
    pool_cores: list[int]

    def describe(self) -> str:
        if not self.pinned:
            return f"unpinned on {len(self.pool_cores)} cores"
        if self.pool_cores == self.caller_cores:
            return "all threads on one core"
        count = len(self.pool_cores)
        return f"caller on one core, TensorFlow's threads on {count} other{'s' * (count > 1)}"


class InstallInfo(Model):
    label: str
    release: str
    versions: dict[str, str]
    start: Literal["fork", "fresh"]
    gpus: list[str] = []


class Counts(Model):
    """What noise cannot touch."""

    traces: int
    xla_compiles: int
    late_builds: int = 0
    """Calls of the first pass, after its first, that traced or compiled."""
    graph_nodes: int | None = None
    python_calls: int | None = None
    graphs_per_call: int | None = None


class Sample(Model):
    """What one process measured."""

    round: int
    heat: int = 0
    """Blocks are paired only within a heat: the arms that were alive together."""
    first_call_s: Seconds
    trace_s: NonNegativeFloat
    autograph_s: NonNegativeFloat
    first_pass_s: Seconds | None = None
    blocks: list[Seconds] = Field(min_length=1)
    calls_per_block: int
    peak_memory_bytes: int | None = None
    peak_device_memory_bytes: int | None = None


class Arm(Model):
    install: str
    form: str | None = None
    mode: str
    status: Status = "ok"
    reason: str | None = None
    line: str | None = None
    """The line of the code under test at which it raised."""
    counts: Counts | None = None
    expected_traces: int | None = None
    constant: bool = False
    """Its graph has no input and no state, so TensorFlow may compute it once."""
    random_results: int = 0
    """Results and variables that were compared by shape alone, since they are random."""
    left_out: list[int] = []
    """Calls that rightly raise, and are not timed."""
    first_pass_calls: int = 1
    endless: bool = False
    private_bytes: int = 0
    """The memory that one more process of this arm takes."""
    samples: list[Sample] = []

    @property
    def is_timed(self) -> bool:
        return self.status in ("ok", "differs")

    @property
    def has_unexpected_traces(self) -> bool:
        return bool(self.counts and self.expected_traces not in (None, self.counts.traces))


class Gate(Model):
    """What `compare` fixed before it confirmed anything, so that its verdicts can be recomputed."""

    steady_threshold: float
    cold_threshold: float
    shard: int = 1
    shards: int = 1
    """How many shards have cases."""
    confirm_from_round: int | None = None
    alpha: float = 0.0
    """The chance of a false alarm that each suspected change may spend."""


class Record(Model):
    format: Literal[1]
    run: str
    command: Literal["run", "asv", "compare", "check"]
    measured_at: datetime.datetime
    machine: Machine
    workload: str
    family: str
    question: str
    version: str
    params: dict[str, int]
    device: str
    layout: Layout
    installs: list[InstallInfo]
    arms: list[Arm]
    rounds: int
    gate: Gate | None = None

    @model_validator(mode="after")
    def _arms_took_the_same_turns(self) -> Self:
        turns: dict[tuple[int, int], int] = {}
        for sample in (sample for arm in self.arms for sample in arm.samples):
            if turns.setdefault((sample.round, sample.heat), len(sample.blocks)) != len(
                sample.blocks
            ):
                raise ValueError(
                    f"the arms of round {sample.round} differ in their number of blocks"
                )
        return self

    def arm(self, install: str, form: str | None, mode: str) -> Arm | None:
        wanted = (install, form, mode)
        return next((a for a in self.arms if (a.install, a.form, a.mode) == wanted), None)

    @property
    def forms(self) -> list[str | None]:
        return list(dict.fromkeys(arm.form for arm in self.arms))
