"""One thing to measure, at one size."""

from dataclasses import dataclass, field

from tfspeedup.records.record import case_title

# Raise this when a change to the engine changes what a number means. It retires all results.
METHOD = 1


@dataclass(frozen=True)
class Subject:
    workload: str
    family: str
    question: str
    version: str
    """A hash of the code that can be read without running it."""
    source: str
    """A file's absolute path, or a module's name."""
    function: str
    modes_by_form: dict[str | None, tuple[str, ...]]
    origin: str | None = None
    """Tells a user's subject from others of its name. None for a built-in one."""
    inputs: str | None = None
    """The name that gives a function's calls. None for a workload, which builds a Case."""
    params: dict[str, int] = field(default_factory=dict)
    baseline: str | None = None
    parallel: bool = False
    replicas: int = 0
    workers: int = 1
    gpu: bool = True
    is_model: bool = False
    """Its source is a saved model, `function` a signature, and `inputs` may be an .npz file."""
    shapes: tuple[tuple[str, tuple[int, ...]], ...] = ()
    """The shapes of a saved model's inputs, by name. The name is empty if none was given."""

    @property
    def is_built_in(self) -> bool:
        return self.origin is None

    @property
    def title(self) -> str:
        return case_title(self.workload, self.params)

    @property
    def identity(self) -> tuple[str | None, str]:
        return self.origin, self.title

    @property
    def arm_count(self) -> int:
        return sum(map(len, self.modes_by_form.values()))
