"""What lasts for a whole command: settings, scratch space, launchers, and the use of the cores."""

import contextlib
import math
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import filelock
import psutil

from tfspeedup import paths
from tfspeedup.catalogue import short_hash
from tfspeedup.engine.installs import Install, Notify
from tfspeedup.engine.launcher import Launcher
from tfspeedup.engine.machine import usable_cores, why_no_gpu
from tfspeedup.errors import InputError

DEFAULT_TIMEOUT_S = 120.0
TURNS_BUDGET_S = 0.4
QUICK_TURNS_BUDGET_S = 0.15
# An imported TensorFlow, with room for a few small arms.
INSTALL_BYTES = 800_000_000


@dataclass(frozen=True)
class Settings:
    device: str = "cpu"
    pinned: bool = True
    fork: bool = True
    timeout_s: float = DEFAULT_TIMEOUT_S
    span_s: float = 2.0
    """The least time over which a case's turns are spread in a round."""
    turns_budget_s: float = TURNS_BUDGET_S
    """The time per arm and round past which no extra turn is taken."""

    def __post_init__(self) -> None:
        if self.device == "gpu" and (reason := why_no_gpu()):
            raise InputError(f"Cannot measure on a GPU: {reason}.")


class Session:
    def __init__(self, settings: Settings, scratch: Path) -> None:
        self.settings = settings
        self.scratch = scratch
        self.memory_budget = psutil.virtual_memory().available // 2
        self.max_installs = max(2, self.memory_budget // INSTALL_BYTES)
        self._launchers: dict[Install, Launcher] = {}

    def launchers(self, installs: Sequence[Install]) -> list[Launcher]:
        """Ready launchers for at most `max_installs` installs. Others are closed to make room."""
        idle = [install for install in self._launchers if install not in installs]
        broken = [i for i in installs if i in self._launchers and self._launchers[i].is_broken]
        excess = max(0, len(idle) + len(installs) - self.max_installs)
        for install in [*idle[:excess], *broken]:
            self._launchers.pop(install).close()
        for install in installs:
            if install not in self._launchers:
                settings = self.settings
                self._launchers[install] = Launcher(
                    install, settings.device, settings.fork, self.scratch
                )
        ready = [self._launchers[install] for install in installs]
        for launcher in ready:
            launcher.info  # noqa: B018 - no import may still run while an arm is timed
        return ready

    def close_launchers(self) -> None:
        while self._launchers:
            self._launchers.popitem()[1].close()


def in_groups(installs: Sequence[Install], most: int) -> list[Sequence[Install]]:
    """As few groups of neighbours as will do, of about equal size."""
    size = math.ceil(len(installs) / math.ceil(len(installs) / most))
    return [installs[start : start + size] for start in range(0, len(installs), size)]


@contextlib.contextmanager
def open_session(settings: Settings, notify: Notify) -> Iterator[Session]:
    """Waits for any other run on the same cores, since each would spoil the other's times."""
    paths.cache().mkdir(parents=True, exist_ok=True)
    cores = filelock.FileLock(paths.cache() / f"cores-{short_hash(str(usable_cores()))}.lock")
    try:
        held = cores.acquire(timeout=0)
    except filelock.Timeout:
        notify("Another tfspeedup run is measuring on these cores. Waiting for it to finish.")
        held = cores.acquire()
    with held, tempfile.TemporaryDirectory(prefix="tfspeedup-", ignore_cleanup_errors=True) as path:
        session = Session(settings, Path(path))
        try:
            yield session
        finally:
            session.close_launchers()
