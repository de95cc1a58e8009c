"""An interpreter that has TensorFlow, and the variables under which it starts."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

# Those of the user's variables that change how TensorFlow computes.
TUNING_VARIABLE = re.compile(
    r"TF_(ENABLE|DISABLE|USE|XLA|NUM|DETERMINISTIC|GPU|CUDNN|ONEDNN)|XLA_FLAGS|ONEDNN_|DNNL_"
)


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

    def with_variables(self, variables: Mapping[str, str | None]) -> "Environment":
        return replace(self, variables=tuple(sorted({**dict(self.variables), **variables}.items())))


def tuning_variables() -> dict[str, str]:
    return {name: os.environ[name] for name in sorted(os.environ) if TUNING_VARIABLE.match(name)}
