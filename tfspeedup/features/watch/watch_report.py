"""What watching has found, as data. `Watched.to_json` is what the output files hold."""

from __future__ import annotations

import dataclasses
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from tfspeedup import system
from tfspeedup.diagnose.findings import Finding
from tfspeedup.features.watch import machine_speed
from tfspeedup.stats.law import PUBLISHED

FORMAT = 1
MAX_LINES = 20
# Eager ops are shown if there are this many, and this many for each call of a graph.
MANY_EAGER_OPS = 2000
MANY_OPS_PER_CALL = 20
# How many ops one decorated call would hold is unknown, so a forecast spans these.
FORECAST_OPS = 30, 1000
# A wait for input is shown if it is this long, and this share of the run.
LONG_WAIT_S = 0.5
LONG_WAIT_SHARE = 0.1
# The slowest traces are shown if those that nothing explains take this long, and this share.
LONG_TRACING_S = 2.0
LONG_TRACING_SHARE = 0.25
SECRET_OPTION = r"[\w-]*(?:key|token|secret|passw|credential|auth)[\w-]*"
SECRET = re.compile(
    rf"(-{SECRET_OPTION} (?!-)|{SECRET_OPTION}=|://[^/:@\s]*:(?=\S*@))('[^']*'|[^\s@']+)", re.I
)


@dataclass
class WatchedFunction:
    name: str
    file: str | None
    line: int | None
    """That of its `def`. For a library's function, it is the user's line that led to it."""
    entry: str | None = None
    """The library's function that this line calls, such as `fit`."""
    calls: int = 0
    traces: int = 0
    trace_s: float = 0.0
    xla_compiles: int | None = 0
    """It is None if this TensorFlow does not show its compilations."""
    xla_s: float | None = 0.0
    lost_s: float = 0.0
    """The seconds of the traces and compilations that were repeats."""
    findings: list[Finding] = field(default_factory=list)
    tests: dict[str, int] = field(default_factory=dict)
    """The number of traces that each test or fixture caused."""

    @property
    def title(self) -> str:
        says_more = self.entry and self.entry != self.name and not self.entry.startswith("_")
        return f"{self.entry}: {self.name}" if says_more else self.name


@dataclass
class WatchedLine:
    file: str | None
    line: int | None
    text: str
    eager_ops: int = 0
    input_wait_s: float = 0.0
    eager_s: float = 0.0


@dataclass(frozen=True)
class SlowTrace:
    """The traces and compilations of one function in one test, or in a whole command."""

    function: int
    """An index into `Watched.functions`."""
    test: str | None
    traces: int
    seconds: float


@dataclass(frozen=True)
class ModelCost:
    """The tracing that a loop pays because it makes one model after another."""

    subject: str
    models: int
    traces: int
    seconds: float
    made_at: str | None
    caller: str | None
    library_line: str | None


@dataclass(frozen=True)
class TimelineMark:
    function: int
    """An index into `Watched.functions`."""
    kind: str
    """It is `trace` or `compile`, or for a repeat `retrace` or `recompile`."""
    start_s: float
    seconds: float


@dataclass
class Watched:
    seconds: float = 0.0
    """The time since the first process began to be watched."""
    command: str | None = None
    date: str | None = None
    """When watching began, in ISO 8601."""
    processes: int = 0
    tensorflow: list[str] = field(default_factory=list)
    functions: list[WatchedFunction] = field(default_factory=list)
    """Those that lost the most seconds come first."""
    lines: list[WatchedLine] = field(default_factory=list)
    costs: list[ModelCost] = field(default_factory=list)
    slowest: list[SlowTrace] = field(default_factory=list)
    timeline: list[TimelineMark] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    """What went unseen. The counts may then be too low."""
    notes: list[str] = field(default_factory=list)
    retraces: dict[str, dict[str, int]] = field(default_factory=dict)
    """By scope and function, as a baseline holds them."""
    over_baseline: list[str] = field(default_factory=list)
    exit_status: int | None = None
    """That of the command or the test suite, once it has ended."""

    @property
    def findings(self) -> list[Finding]:
        return [finding for function in self.functions for finding in function.findings]

    @property
    def calls(self) -> int:
        return sum(function.calls for function in self.functions)

    @property
    def traces(self) -> int:
        return sum(function.traces for function in self.functions)

    @property
    def eager_ops(self) -> int:
        return sum(line.eager_ops for line in self.lines)

    @property
    def eager_s(self) -> float:
        return sum(line.eager_s for line in self.lines)

    @property
    def eager_forecast(self) -> dict[str, float] | None:
        """What a graph would gain on the eager lines, by the law, for small and large calls."""
        if not self.is_mostly_eager:
            return None
        law = PUBLISHED.on_machine(machine_speed.estimated_fixed_cost_s())
        if not law.covers(op_s := self.eager_s / self.eager_ops):
            return None
        low, high = (float(law.speedup(op_s, ops)) for ops in FORECAST_OPS)
        return {"low": low, "high": high}

    @property
    def input_wait_s(self) -> float:
        return sum(line.input_wait_s for line in self.lines)

    @property
    def is_mostly_eager(self) -> bool:
        return self.eager_ops >= max(MANY_EAGER_OPS, MANY_OPS_PER_CALL * self.calls)

    @property
    def waits_for_input(self) -> bool:
        return self.input_wait_s >= max(LONG_WAIT_S, LONG_WAIT_SHARE * self.seconds)

    @property
    def lost_s(self) -> float:
        return sum(function.lost_s for function in self.functions if function.findings)

    @property
    def building_s(self) -> float:
        return sum(function.trace_s + (function.xla_s or 0) for function in self.functions)

    @property
    def traces_for_long(self) -> bool:
        unexplained = self.building_s - self.lost_s - sum(cost.seconds for cost in self.costs)
        return unexplained >= max(LONG_TRACING_S, LONG_TRACING_SHARE * self.seconds)

    def top_lines(self, measure: str, count: int = MAX_LINES) -> list[WatchedLine]:
        lines = [line for line in self.lines if getattr(line, measure)]
        return sorted(lines, key=lambda line: -getattr(line, measure))[:count]

    def to_json(self) -> dict[str, Any]:
        shown = {"eager_lines": "eager_ops", "input_lines": "input_wait_s"}
        return {
            "format": FORMAT,
            "exit_status": self.exit_status,
            "seconds": self.seconds,
            "processes": self.processes,
            "tensorflow": self.tensorflow,
            "gaps": self.gaps,
            "notes": self.notes,
            "over_baseline": self.over_baseline,
            "functions": [_function_json(function) for function in self.functions],
            "command": self.command,
            "date": self.date,
            "costs": list(map(dataclasses.asdict, self.costs)),
            "slowest": list(map(dataclasses.asdict, self.slowest)),
            "eager_ops": self.eager_ops,
            "eager_s": self.eager_s,
            "eager_forecast": self.eager_forecast,
            "input_wait_s": self.input_wait_s,
            **{key: list(map(dataclasses.asdict, self.top_lines(by))) for key, by in shown.items()},
            "timeline": list(map(dataclasses.asdict, self.timeline)),
        }

    def json_text(self) -> str:
        return json.dumps(self.to_json(), indent=2) + "\n"


def place_lines(made_at: str | None, library_line: str | None) -> str:
    """Word the lines that are shown below the user's own."""
    places = (("Made at", made_at), ("In the library at", library_line))
    return "".join(f"\n{label} {line}" for label, line in places if line)


def shown_command(command: Sequence[str]) -> str:
    """Spell a command for a report that is passed around, so without what looks like a secret."""
    return SECRET.sub(r"\1***", " ".join(map(system.quoted, command)))


def _function_json(function: WatchedFunction) -> dict[str, Any]:
    document = dataclasses.asdict(function)
    document["findings"] = [
        {key: value for key, value in finding.items() if value is not None}
        for finding in document["findings"]
    ]
    return document
