"""What one run of a script showed of one function."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel

from tfspeedup.records.call_outcomes import CallOutcome, Held, Leaf, by_labelled_path

Place = tuple[str, int]
"""A file's real path, and a line."""


class FunctionCalls(BaseModel, extra="forbid"):
    """A function's calls from eager code. Those inside another function's trace do not count."""

    key: str
    calls: int = 0
    seconds: float = 0
    cpu_seconds: float = 0
    own_seconds: float = 0
    """Without the user's other functions that it calls."""
    ops: int = 0
    """Eager ops and graph calls."""
    own_ops: int = 0
    taped: bool = False
    """It ran under a gradient tape, so part of its cost falls on whoever takes the gradient."""
    makes_variables: bool = False
    wrappers: int = 0
    """The tf.function objects through which it was called."""
    first_calls: list[int] = []
    """The calls at which the first few of those were new, and the last one."""
    traces: int = 0
    xla_compiles: int = 0
    build_s: float = 0
    """The time of the calls that traced or compiled."""
    graph_nodes: int = 0
    graph_ops: list[str] = []
    eager_ops: list[str] = []
    """Those that it ran after its first call, and whose meaning depends on the mode."""
    line_ops: dict[int, int] = {}
    """The ops that ran while it was at each of its lines, in its callees too."""
    line_seconds: dict[int, float] = {}
    """Its time outside the user's graphs, by line. The sum is measured, and its parts sampled."""
    mode_ops: dict[int, str] = {}
    """The lines that again and again ran an op whose meaning depends on the mode."""
    callees: dict[str, list[int]] = {}
    """Each of the user's functions that it called, with the lines that did."""
    sites: list[Place] = []
    first_stack: list[Place] = []
    """The user's frames around its first call, from the inside out."""
    last_script_line: int = 0
    """Where the script's top level was at its last call."""
    arguments: list[CallOutcome] = []
    """Of the first calls, and of the first that traced."""
    results: dict[int, Annotated[dict[str, Leaf], AfterValidator(by_labelled_path)]] = {}
    """Of some calls, by their number."""
    effects: dict[str, str] = {}
    """What some calls did in Python, as `check` observes it: the kind of each effect, by name."""
    changed_between: dict[str, str] = {}
    """The Python values within its reach that changed between some calls, likewise."""
    held: dict[str, Held] = {}
    """The kind of value that each of those is."""
    signature: str | None = None
    """Source text of an input_signature that admits the calls that traced."""

    @property
    def cost(self) -> float:
        """Its seconds, less any wait for a core."""
        return min(self.seconds, self.cpu_seconds)
