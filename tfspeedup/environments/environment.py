"""An interpreter that has TensorFlow, and the variables under which it starts."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

# Those of the user's variables that change how TensorFlow computes.
TUNING_VARIABLE = re.compile(
    r"TF_(ENABLE|DISABLE|USE|XLA|NUM|DETERMINISTIC|GPU|CUDNN|ONEDNN)|XLA_FLAGS|ONEDNN_|DNNL_"
)


@dataclass(frozen=True)
class Revision:
    """A copy of the user's repository, which workers import in its place."""

    repository: Path
    tree: Path
    roots: tuple[Path, ...]
    """The folders in the copy that may hold top-level modules."""
    roots_first: bool = True
    """They hide installed packages of the same names."""


@dataclass(frozen=True)
class Environment:
    label: str
    """Names it in results, so it holds no path."""
    python: Path
    release: str | None = None
    """The listed release that it is."""
    managed: bool = True
    """It is in tfspeedup's cache, where nobody edits it."""
    variables: tuple[tuple[str, str | None], ...] = ()
    """Set before TensorFlow is imported. None unsets."""
    extras: tuple[tuple[str, str], ...] = ()
    """The name and version of each package that --with added or replaced."""
    contents: str = ""
    """A hash of those packages and of the revision. Empty if it has neither."""
    # The copy lies elsewhere in each command, and a run must resume all the same.
    revision: Revision | None = field(default=None, repr=False)

    @property
    def tree(self) -> Path | None:
        return self.revision.tree if self.revision else None

    def relocated(self, path: Path) -> Path:
        """Where this environment has a file of the user's."""
        if self.revision and path.is_relative_to(self.revision.repository):
            return self.revision.tree / path.relative_to(self.revision.repository)
        return path

    def with_variables(self, variables: Mapping[str, str | None]) -> "Environment":
        return replace(self, variables=tuple(sorted({**dict(self.variables), **variables}.items())))


def tuning_variables() -> dict[str, str]:
    return {name: os.environ[name] for name in sorted(os.environ) if TUNING_VARIABLE.match(name)}
