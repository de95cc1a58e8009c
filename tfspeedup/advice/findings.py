"""What `check` returns."""

from dataclasses import dataclass, field
from typing import Literal

from tfspeedup.records import Arm, Record
from tfspeedup.stats.summary import Summary, summarise

Verdict = Literal["decorate", "compile", "keep-eager", "fix-first", "unsure"]
Kind = Literal[
    "retrace",
    "xla-recompile",
    "eager-traces",
    "unrolled-loop",
    "pfor-fallback",
    "differs",
    "side-effect",
    "leak",
    "eager-loop",
    "raises",
    "crashes",
    "timeout",
]


@dataclass(frozen=True)
class Finding:
    kind: Kind
    mode: str
    message: str
    remedy: str | None = None
    argument: str | None = None
    function: str | None = None
    """The inner tf.function that it is about, if not the checked function itself."""
    line: str | None = None
    bytes_per_call: int | None = None


@dataclass(frozen=True)
class FunctionCounts:
    """Of a tf.function that the checked function calls when it runs undecorated."""

    name: str
    line: str
    calls: int
    traces: int
    xla_compiles: int


@dataclass(frozen=True)
class Coverage:
    """What a verdict rests on."""

    compared: list[str] = field(default_factory=list)
    not_compared: list[str] = field(default_factory=list)
    unverified_modes: frozenset[str] = frozenset()
    """Those that cannot be recommended, since too little was compared."""


@dataclass(frozen=True)
class Advice:
    verdict: Verdict
    findings: list[Finding]
    record: Record
    written: str | None
    """The mode that the function's own decorator asks for, if it has one."""
    coverage: Coverage = field(default_factory=Coverage)
    functions: list[FunctionCounts] = field(default_factory=list)
    program_calls: int | None = None
    """The number of calls whose total time was judged, if not the time per call."""
    notes: list[str] = field(default_factory=list)
    """What is worth knowing, and no fault of the function."""

    @property
    def modes(self) -> dict[str, Summary]:
        return {arm.mode: summarise(self.record, arm) for arm in self.record.arms}

    @property
    def eager_failed(self) -> bool:
        """Nothing could be judged, for lack of a baseline."""
        return self.verdict == "unsure" and not self.record.arms[0].is_timed


def arm_in(record: Record, mode: str) -> Arm:
    return next(arm for arm in record.arms if arm.mode == mode)


def counted(number: float, noun: str) -> str:
    return f"{number:,g} {noun}{'s' * (number != 1)}"
