"""The record: all that one run measured about one case. docs/results.md describes the format."""

import datetime
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveInt, model_validator

from tfspeedup.records.configs import DEFAULT_CONFIG
from tfspeedup.records.hardware import Layout, Machine, Replication

FORMAT = 1
FULL_ROUNDS = 7
# The calls over which traces are counted, and after which an endless input counts as warm.
FIRST_PASS_CALLS = 8
CALLS_FOR_P99 = 100

Status = Literal["ok", "unsupported", "differs", "failed", "skipped"]
Stop = Literal["budget", "interrupt"]
Command = Literal["run", "asv", "compare", "check"]
CaveatKind = Literal[
    "borrowed",
    "moved",
    "ignored",
    "installed",
    "outside",
    "working-tree",
    "data",
    "dependencies",
    "environment",
]
Seconds = Annotated[float, Field(gt=0)]


class Model(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class InstallInfo(Model):
    """An environment, as its worker found it."""

    label: str
    release: str
    versions: dict[str, str]
    start: Literal["fork", "fresh"]
    gpus: list[str] = []
    cuda_build: bool | None = None
    build: str | None = None
    """The identity of an environment that is not a listed release as it was published."""
    published: bool = False
    """Though not the listed environment, its TensorFlow is a package index's, unaltered."""
    config: str = DEFAULT_CONFIG
    inherited: dict[str, str] = {}
    """The variables of the user's shell that are known to set TensorFlow's speed."""

    @property
    def is_configured(self) -> bool:
        return self.config != DEFAULT_CONFIG

    @property
    def unconfigured_label(self) -> str:
        return self.label.removesuffix(f" [{self.config}]")

    @property
    def is_listed(self) -> bool:
        return self.is_release and not self.is_configured

    @property
    def is_release(self) -> bool:
        """Whether it is a listed release as it was published, in any configuration."""
        return self.build is None and self.unconfigured_label.partition(" #")[0] == self.release

    @property
    def identity(self) -> str:
        """What its results are filed under. Only the listed release has the bare version."""
        if self.is_listed:
            return self.release
        words = [self.build or ("" if self.is_release else self.unconfigured_label)]
        words += [self.config] if self.is_configured else []
        suffix = re.sub(r"[^a-z0-9]+", ".", " ".join(words).lower()).strip(".")
        return f"{self.release.partition('+')[0]}+{suffix}"


class Counts(Model):
    """The counts of an arm's work, which noise cannot touch."""

    traces: int
    xla_compiles: int
    late_builds: int = 0
    """Calls of the first pass, after its first, that traced or compiled."""
    later_traces: int | None = None
    """Traces of any function after the first call, over all the calls that were observed."""
    later_compiles: int | None = None
    traces_by_function: dict[str, int] = {}
    graph_nodes: int | None = None
    python_calls: int | None = None
    eager_ops: int | None = None
    """The ops that one warm call of an eager arm runs. A call of a graph counts as one."""
    graphs_per_call: int | None = None
    decorated_helpers: list[str] = []
    """The tf.functions that a warm eager call runs as graphs."""


class ColdSample(Model):
    """The start of one process, while nothing else ran."""

    round: int
    first_call_s: Seconds
    trace_s: NonNegativeFloat
    autograph_s: NonNegativeFloat
    first_pass_s: Seconds | None = None


class SteadySample(Model):
    """The turns of one process."""

    round: int
    heat: int = 0
    """Blocks are paired only within a heat: the arms that were alive together."""
    blocks: list[Seconds] = Field(min_length=1)
    calls_per_block: int
    single_calls: list[Seconds] = []
    """The time of each call of those blocks. Only a saved model's calls are timed one by one."""
    peak_memory_bytes: int | None = None
    peak_device_memory_bytes: int | None = None
    replication: Replication | None = None


class Sample(SteadySample, ColdSample):
    """The start and the turns of one process."""


class InstructionSample(Model):
    """The instructions that one process ran under Callgrind, in all its threads."""

    first_call: PositiveInt
    blocks: list[PositiveInt] = Field(min_length=1)
    """Those of a warm call, averaged over each block of calls."""
    calls_per_block: int


class ResultChange(Model):
    """How an arm's results differ from those of the same arm in the environment before."""

    kind: Literal["values", "structure", "raises", "stops-raising", "not-finite", "calls"]
    text: str
    absolute: float | None = None
    """The largest difference between two entries."""
    relative: float | None = None
    """That difference, over the larger of those two entries."""
    from_same_weights: Literal["agrees", "differs"] | None = None
    """What a further run showed, where two versions of Keras draw other first weights."""

    @property
    def is_regression(self) -> bool:
        """Whether it fails a comparison. Other values may be a fix, as only the author knows."""
        return self.kind in ("raises", "not-finite", "structure")


class Place(Model):
    """A line of a function. Its file is relative to the root of its package or repository."""

    function: str
    package: str | None = None
    file: str | None = None
    line: int | None = None
    source: str | None = None


class Cause(Place):
    """A reason for a change. For an op, the place is that of the code that adds it."""

    kind: Literal["function", "op", "runtime", "trace", "compile", "raises", "native"]
    calls: tuple[int | float, int | float]
    share: float
    argument: str | None = None
    detail: str | None = None
    remedy: str | None = None
    """What `check` would advise, for a new trace, compilation or error."""
    caller: Place | None = None


class Crossing(Model):
    """The comparison again, with only these packages changed."""

    package: str | None = None
    """None for code of the user's that is in no package."""
    packages: dict[str, tuple[str, str]] = {}
    """The versions of that one, and of those that had to move with it."""
    base: str | None = None
    """The environment that gave all else. None if they could not be crossed."""
    share: float | None = None
    """How much of the change they make by themselves."""
    follows: bool | None = None
    reason: str | None = None
    """Why they were not crossed. If they were, why another suspect had to move too."""


class Flame(Model):
    unit: Literal["seconds", "calls", "ops"]
    frames: list[tuple[int, str, str, float, float, float, float, float]]
    """In preorder: depth, function, place, old and new calls, old and new total, and width."""


class Explanation(Model):
    about: str
    """A metric of time or instructions, `counts`, `status` or `results`."""
    is_improvement: bool = False
    package: str | None = None
    versions: tuple[str, str] | None = None
    evidence: Literal["crossing", "elimination", "profile"] | None = None
    causes: list[Cause] = []
    shares: list[tuple[str | None, float]] = []
    """By package, over all causes, of which only the largest are kept."""
    crossings: list[Crossing] = []
    notes: list[str] = []
    flames: list[Flame] = []


class Arm(Model):
    """One form of the subject, in one mode, in one environment."""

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
    unchecked: list[str] = []
    """What else could not be compared, and why."""
    result_changes: list[ResultChange] = []
    compared_with: str | None = None
    """The install before its own, if their results were compared. Early records do not say."""
    variables: list[str] = []
    """The environment variables that the subject sets before it imports TensorFlow."""
    settings: dict[str, str] = {}
    """The named settings as its worker found them, and its configuration's variables."""
    written: str | None = None
    """The mode of the tf.function that the subject's own code has, if any."""
    as_saved: bool = False
    """It is the graph of a loaded SavedModel, which is the baseline: there is no eager form."""
    model_inputs: str | None = None
    """The shapes of a saved model's inputs, and where their values came from."""
    left_out: list[int] = []
    """Calls that raise eagerly, and are not timed."""
    first_pass_calls: int = 1
    endless: bool = False
    private_bytes: int = 0
    """The memory that one more process of this arm takes."""
    outside_ops_share: float | None = None
    """Of an eager arm's time per call, in one process. The rest passes inside op calls."""
    outside_ops_machine: str | None = None
    """Where that share was taken, if it was added later on other hardware."""
    outside_s: float | None = None
    """Of a replay, which is never stored: the time that stays if the user's own Python does."""
    graph_fixed_cost_s: Seconds | None = None
    """What a call of a graph with one tiny op took, in one process of a graph arm."""
    samples: list[Sample] = []
    cold_samples: list[ColdSample] = []
    """From rounds in which only its cold costs were wanted."""
    steady_samples: list[SteadySample] = []
    """From rounds in which only its time per call was wanted."""
    instruction_samples: list[InstructionSample] = []
    why_uncounted: str | None = None
    """Why its instructions could not be counted. That says nothing against the arm itself."""
    drift: float = 0.0
    """The share of its rounds' variance that its intervals take to be common to all of them."""
    explanations: list[Explanation] = []
    """Of how it differs from the same arm in the first environment."""

    @property
    def label(self) -> str:
        return ", ".join(filter(None, [self.form, self.mode]))

    @property
    def has_other_results(self) -> bool:
        """Whether its results differ from those before by more than other first weights explain."""
        return any(change.from_same_weights != "agrees" for change in self.result_changes)

    @property
    def is_timed(self) -> bool:
        return self.status in ("ok", "differs")

    @property
    def has_instructions(self) -> bool:
        return bool(self.instruction_samples) and not self.why_uncounted

    @property
    def is_reference(self) -> bool:
        """Whether the other modes are checked and timed against it."""
        return self.mode == "eager" or self.as_saved

    def samples_of(self, metric: str) -> list[ColdSample | SteadySample]:
        own = self.steady_samples if metric == "steady_s" else self.cold_samples
        found: list[ColdSample | SteadySample] = [*self.samples, *own]
        return sorted(found, key=lambda sample: sample.round)

    @property
    def limits_of_agreement(self) -> list[str]:
        random = ["random results were not compared by value"] if self.random_results else []
        return [*random, *self.unchecked]

    def fail(self, status: Status, reason: str, line: str | None = None) -> None:
        self.status, self.reason, self.line = status, reason, line

    @property
    def has_unexpected_traces(self) -> bool:
        return bool(self.counts and self.expected_traces not in (None, self.counts.traces))


class Caveat(BaseModel, frozen=True):
    """Something that limits what a case's measurement shows."""

    kind: CaveatKind
    text: str
    is_gap: bool = False
    """The sides share code that the change may have altered, so the comparison is incomplete."""


class Gate(Model):
    """What `compare` fixed before it confirmed anything, so that its verdicts can be recomputed."""

    steady_threshold: float
    cold_threshold: float
    least_steady_change: float | None = None
    """The smallest estimate per call that can be a change. None for the threshold itself."""
    shard: int = 1
    shards: int = 1
    """How many shards have cases."""
    plan: str | None = None
    """What all shards of one comparison share: its cases, environments and settings."""
    cases: int | None = None
    """How many cases those shards have in all."""
    finished: bool = False
    stopped: Stop | None = None
    """What ended it while there was more to measure."""
    screening_rounds: int | None = None
    """The most that an undecided cell was given."""
    confirm_from_round: int | None = None
    alpha: float = 0.0
    """The chance of a false alarm that each suspected change may spend."""
    counts_only: bool = False
    count_threshold: float | None = None
    """The growth of graph size or Python calls that is a regression. None if times decide."""
    instruction_thresholds: tuple[float, float] | None = None
    """Those per call and for the first call. None unless instructions are compared."""
    explained: bool = False


class Record(Model):
    format: Literal[1]
    run: str
    command: Command
    measured_at: datetime.datetime
    machine: Machine
    workload: str
    origin: str | None = None
    """Tells a user's subject from others of its name: its folder's name, and a hash of its path."""
    family: str
    question: str
    version: str
    source_digest: str | None = None
    """Of a user's own file. Its `version` also covers helpers that only a run can find."""
    params: dict[str, int]
    is_model: bool = False
    """The subject is a saved model, and `params` has its batch size."""
    baseline: str | None = None
    """The label of the arm that users have without changing anything, if that is not eager code."""
    device: str
    layout: Layout
    installs: list[InstallInfo]
    arms: list[Arm]
    rounds: int
    looks: int = 1
    """At how many points the run could have stopped measuring a change between its installs."""
    gate: Gate | None = None
    caveats: list[Caveat] = []

    @model_validator(mode="after")
    def _arms_took_the_same_turns(self) -> Self:
        turns: dict[tuple[int, int], int] = {}
        for sample in (s for arm in self.arms for s in (*arm.samples, *arm.steady_samples)):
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
    def is_saved_graph(self) -> bool:
        return any(arm.as_saved for arm in self.arms)

    @property
    def title(self) -> str:
        return case_title(self.workload, self.params)

    @property
    def forms(self) -> list[str | None]:
        return list(dict.fromkeys(arm.form for arm in self.arms))


def case_title(workload: str, params: dict[str, int]) -> str:
    return workload + "".join(f"({name}={size})" for name, size in params.items())


def distinct_names(subjects: Iterable[tuple[str | None, str]]) -> dict[tuple[str | None, str], str]:
    """Names each subject. Those that share a name get their folder's name before it."""
    by_name: dict[str, set[str | None]] = defaultdict(set)
    for origin, name in subjects:
        by_name[name].add(origin)
    names = {}
    for name, origins in by_name.items():
        folders = {origin: origin.rpartition("-")[0] for origin in origins if origin}
        if len(set(folders.values())) < len(folders):
            folders = {origin: origin for origin in folders}
        for origin in origins:
            is_shared = origin and len(origins) > 1
            names[origin, name] = f"{folders[str(origin)]}/{name}" if is_shared else name
    return names
