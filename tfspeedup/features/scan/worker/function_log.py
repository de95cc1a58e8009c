"""What is kept about one function's calls. Its size does not depend on their number."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field, fields
from typing import Any

from tfspeedup.tf.trace_keys import ArgumentLog
from tfspeedup.worker.process.channel import Message


@dataclass
class Notes:
    """What is needed while watching, and not reported."""

    open_calls: int = 0
    mode_op_counts: dict[int, int] = field(default_factory=lambda: defaultdict(int))
    unplaced_s: float = 0.0
    """Its time outside the user's other functions, which the clock gives but not by line."""
    line_samples: dict[int, float] = field(default_factory=lambda: defaultdict(float))
    next_look: int = 2
    state: Any = None
    describer: ArgumentLog = field(default_factory=ArgumentLog)
    traced_calls: list[Any] = field(default_factory=list)


@dataclass
class FunctionLog:
    """One function's calls. `FunctionCalls` in features/scan/function_calls.py has the fields."""

    key: str
    calls: int = 0
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    own_seconds: float = 0.0
    ops: int = 0
    own_ops: int = 0
    taped: bool = False
    makes_variables: bool = False
    wrappers: int = 0
    first_calls: list[int] = field(default_factory=list)
    traces: int = 0
    xla_compiles: int = 0
    build_s: float = 0.0
    graph_nodes: int = 0
    graph_ops: set[str] = field(default_factory=set)
    eager_ops: set[str] = field(default_factory=set)
    line_ops: dict[int, int] = field(default_factory=lambda: defaultdict(int))
    line_seconds: dict[int, float] = field(default_factory=lambda: defaultdict(float))
    mode_ops: dict[int, str] = field(default_factory=dict)
    callees: dict[str, list[int]] = field(default_factory=dict)
    sites: set[tuple[str, int]] = field(default_factory=set)
    first_stack: list[tuple[str, int]] = field(default_factory=list)
    last_script_line: int = 0
    arguments: list[Message] = field(default_factory=list)
    results: dict[int, Message] = field(default_factory=dict)
    effects: dict[str, str] = field(default_factory=dict)
    changed_between: dict[str, str] = field(default_factory=dict)
    held: dict[str, str] = field(default_factory=dict)
    signature: str | None = None
    notes: Notes = field(default_factory=Notes)

    def report(self) -> Message:
        named = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "notes"}
        named["line_seconds"] = self._seconds_by_line()
        return {name: sorted(v) if isinstance(v, set) else v for name, v in named.items()}

    def _seconds_by_line(self) -> dict[int, float]:
        """Add its own time to that of its callees, at the lines where samples or ops fell.

        Samples only divide the time. They cannot measure it, since a short script has few, and
        their thread mostly gets its turn where Python waits.
        """
        # Another thread may add to these.
        weights = dict(self.notes.line_samples or self.line_ops)
        seconds, total = Counter(self.line_seconds), sum(weights.values())
        seconds.update({line: self.notes.unplaced_s * w / total for line, w in weights.items()})
        return dict(seconds)
