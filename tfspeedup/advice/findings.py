"""What `check` returns."""

from dataclasses import dataclass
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


@dataclass(frozen=True)
class Advice:
    verdict: Verdict
    findings: list[Finding]
    record: Record
    written: str | None
    """The mode that the function's own decorator asks for, if it has one."""

    @property
    def modes(self) -> dict[str, Summary]:
        return {arm.mode: summarise(self.record, arm) for arm in self.record.arms}

    @property
    def eager_failed(self) -> bool:
        """Nothing could be judged, for lack of a baseline."""
        return self.verdict == "unsure" and not self.record.arms[0].is_timed


def arm_in(record: Record, mode: str) -> Arm:
    return next(arm for arm in record.arms if arm.mode == mode)
