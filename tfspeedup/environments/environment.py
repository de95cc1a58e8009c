"""An interpreter that has TensorFlow, and the variables under which it starts."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from tfspeedup.environments.shared_code import SharedCode
from tfspeedup.errors import readable
from tfspeedup.records.configs import Config, config_text
from tfspeedup.records.record import Caveat

# Those of the user's variables that change how TensorFlow computes.
TUNING_VARIABLE = re.compile(
    r"TF_(ENABLE|DISABLE|USE|XLA|NUM|DETERMINISTIC|GPU|CUDNN|ONEDNN)|XLA_FLAGS|ONEDNN_|DNNL_"
)
# Only these have their values stored, since another's may be a secret.
SPEED_VARIABLE = re.compile(
    r"TF_(ENABLE_(ONEDNN_OPTS|AUTO_MIXED_PRECISION)|NUM_(INTRA|INTER)OP_THREADS|XLA_FLAGS"
    r"|USE_LEGACY_KERAS|DISABLE_MKL|DETERMINISTIC_OPS|CUDNN_(DETERMINISTIC|USE_AUTOTUNE)"
    r"|GPU_(THREAD_MODE|THREAD_COUNT|ALLOCATOR)|ONEDNN_(ASSUME_FROZEN_WEIGHTS|USE_SYSTEM_ALLOCATOR))"
    r"|XLA_FLAGS|(ONEDNN|DNNL)_(MAX_CPU_ISA|DEFAULT_FPMATH_MODE|PRIMITIVE_CACHE_CAPACITY)"
    r"|(OMP|MKL|OPENBLAS)_NUM_THREADS|KMP_(AFFINITY|BLOCKTIME)|NVIDIA_TF32_OVERRIDE"
)
EMULATOR_SLOWDOWN = 50


@dataclass(frozen=True)
class Revision:
    """A copy of the user's repository, which workers import in its place."""

    repository: Path
    tree: Path
    commit: str | None = None
    """None for the working tree."""
    roots: tuple[Path, ...] = ()
    late_roots: tuple[Path, ...] = ()
    packages: tuple[tuple[str, Path], ...] = ()
    """These three are those of its import plan."""
    moved: tuple[tuple[str, str], ...] = ()
    """The name of each target's file that it has under another name, and that name."""


@dataclass(frozen=True)
class Environment:
    label: str
    """Its name in results, which holds no path."""
    python: Path
    release: str | None = None
    """The listed release that it is."""
    managed: bool = True
    """It is in tfspeedup's cache, where nobody edits it."""
    variables: tuple[tuple[str, str | None], ...] = ()
    """They are set before TensorFlow is imported. A value of None removes one."""
    config: Config = ()
    """Its variables are among those above."""
    extras: tuple[tuple[str, str], ...] = ()
    """The name and version of each package that --with added or replaced."""
    contents: str = ""
    """A hash of those packages and of the revision. Empty if it has neither."""
    built: tuple[str, ...] = ()
    """Those of its packages that were built from its revision."""
    caveats: tuple[Caveat, ...] = ()
    """They hold for every case that is measured in it."""
    emulator: tuple[str, ...] = ()
    """The command that its Python runs under, if any."""
    shared_code: SharedCode | None = field(default=None, repr=False, compare=False)
    # The copy lies elsewhere in each command, and a run must resume all the same.
    revision: Revision | None = field(default=None, repr=False)

    @property
    def unconfigured_label(self) -> str:
        return self.label.removesuffix(f" [{config_text(self.config)}]")

    def inherited_variables(self) -> dict[str, str]:
        """Give those of the shell's that set its speed, without the paths that flags may hold."""
        return {
            name: re.sub(r"(?<==)([A-Za-z]:)?[/\\~]\S*", "PATH", readable(value))
            for name, value in sorted(os.environ.items())
            if SPEED_VARIABLE.fullmatch(name) and name not in dict(self.variables)
        }

    @property
    def tree(self) -> Path | None:
        return self.revision.tree if self.revision else None

    @property
    def slowdown(self) -> int:
        """The factor by which its time limits are longer."""
        return EMULATOR_SLOWDOWN if self.emulator else 1

    def relocated(self, path: Path) -> Path:
        """Where this environment has a file of the user's."""
        if self.revision and path.is_relative_to(self.revision.repository):
            name = path.relative_to(self.revision.repository).as_posix()
            return self.revision.tree / dict(self.revision.moved).get(name, name)
        return path

    def with_variables(self, variables: Mapping[str, str | None]) -> "Environment":
        return replace(self, variables=tuple(sorted({**dict(self.variables), **variables}.items())))


def tuning_variables() -> dict[str, str]:
    return {name: os.environ[name] for name in sorted(os.environ) if TUNING_VARIABLE.match(name)}
