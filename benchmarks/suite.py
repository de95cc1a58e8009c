"""What asv tracks for every workload. All timing is the engine's."""

import abc
import math
import os
from collections.abc import Callable
from typing import Any

from tfspeedup.asv.naming import parameter_grid
from tfspeedup.asv.samples import AsvArm, NotApplicable
from tfspeedup.catalogue import Workload, workloads
from tfspeedup.engine.cases import built_in_case

# Each round gives a sample from a new process, and the first gives two. asv's test is unpaired, so
# it needs many samples to see a change through the machine's drift (docs/validation.md).
ROUNDS = 15


def tracks(unit: str, rounds: int) -> Callable[[Any], Any]:
    def mark(method: Any) -> Any:
        method.unit = unit
        method.rounds = rounds  # asv reads this from the function alone
        return method

    return mark


class WorkloadSuite(abc.ABC):
    """Parameters: the workload's size and form, where it has them, then mode and device."""

    param_names: list[str]
    timeout = 1800  # the first benchmark of a case may install TensorFlow, and runs every arm

    @property
    @abc.abstractmethod
    def workload(self) -> Workload: ...

    def setup(self, *values: Any) -> None:
        chosen = dict(zip(self.param_names, values, strict=True))
        case = built_in_case(self.workload, {name: chosen[name] for name in self.workload.sweep})
        try:
            self.arm = AsvArm(case, chosen.get("form"), chosen["mode"], chosen["device"])
        except NotApplicable as reason:
            raise NotImplementedError(str(reason)) from None  # asv's way to skip

    @tracks("seconds", ROUNDS)
    def track_steady_state(self, *values: Any) -> object:
        """Time per call, once all tracing and compiling is done."""
        return _or_skip(lambda: self.arm.new_samples("steady_s"))

    @tracks("seconds", ROUNDS)
    def track_tracing(self, *values: Any) -> object:
        """The part of the first call that is spent tracing, AutoGraph included."""
        return _or_skip(lambda: self.arm.new_samples("trace_s"))

    @tracks("seconds", ROUNDS)
    def track_first_call(self, *values: Any) -> object:
        """The first call in a new process: tracing, optimising or compiling, and running."""
        return _or_skip(lambda: self.arm.new_samples("first_call_s"))

    @tracks("traces", rounds=1)
    def track_trace_count(self, *values: Any) -> object:
        """Traces over the first 8 calls."""
        return _or_skip(self.arm.trace_count)


def _or_skip(measure: Callable[[], object]) -> object:
    try:
        return measure()
    except NotApplicable as reason:
        print(f"skipped: {reason}")
        return math.nan


def suites(family: str) -> dict[str, type]:
    """A WorkloadSuite for each workload of the family, named after it."""
    classes = {}
    for name, workload in workloads().items():
        if workload.family == family:
            grid = parameter_grid(workload, sweep=os.environ.get("TFSPEEDUP_SWEEP") == "1")
            attributes = {
                "__doc__": workload.question,
                "workload": workload,
                "version": workload.version,
                "param_names": list(grid),
                "params": [list(values) for values in grid.values()],
            }
            classes[name] = type(name, (WorkloadSuite,), attributes)
    return classes
