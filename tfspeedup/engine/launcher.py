"""Makes worker processes for one install: forked where that is safe, otherwise started afresh."""

import functools
import os
import sys
from pathlib import Path

from tfspeedup.engine.installs import Install
from tfspeedup.engine.processes import Probe, ProcessFault, ask, await_replies
from tfspeedup.errors import InputError
from tfspeedup.records import InstallInfo

IMPORT_TIMEOUT_S = 180


class Launcher:
    def __init__(self, install: Install, device: str, allow_fork: bool, scratch: Path) -> None:
        """Returns at once, while TensorFlow is being imported. `info` waits for that."""
        self._install = install
        self._on_gpu = device == "gpu"
        # CUDA does not survive a fork, and macOS's system libraries do not either.
        self._allow_fork = allow_fork and not self._on_gpu and sys.platform == "linux"
        self._scratch = scratch
        self._environment = {
            **os.environ,
            "TF_CPP_MIN_LOG_LEVEL": "0",
            "TF_CPP_VMODULE": "device_compilation_profiler=1",  # one line per XLA compilation
            "KERAS_BACKEND": "tensorflow",
            "PYTHONIOENCODING": "utf-8",
            "TMPDIR": str(scratch),  # killed workers cannot remove AutoGraph's files
            **({} if self._on_gpu else {"CUDA_VISIBLE_DEVICES": "-1"}),
        }
        self._parent = Probe(scratch)
        try:
            self._parent.spawn(install.python, "parent", self._environment)
        except OSError as error:
            self._parent.stop()
            raise InputError(f"Cannot run {install.python} as Python: {error.strerror}.") from error

    @functools.cached_property
    def info(self) -> InstallInfo:
        try:
            hello = await_replies([self._parent], IMPORT_TIMEOUT_S)
        except ProcessFault as fault:
            hello = {"error": f"cannot import TensorFlow: {fault}"}
        if "error" in hello:
            raise InputError(f"{self._install.python} {hello['error']}")
        gpus = []
        if self._on_gpu:
            gpus = ask([self._parent], {"do": "gpus"}, IMPORT_TIMEOUT_S)["gpus"]
            if not gpus:
                raise InputError(
                    f"TensorFlow {hello['versions']['tensorflow']} sees no GPU. It needs a build "
                    "with CUDA's libraries, such as the `gpu` extra installs, and a working driver."
                )
        forks = self._allow_fork and hello["can_fork"]
        if not forks:
            self._parent.stop()
        return InstallInfo(
            label=self._install.label,
            release=self._install.release or hello["versions"]["tensorflow"],
            versions=hello["versions"],
            start="fork" if forks else "fresh",
            gpus=gpus,
        )

    def start_worker(self, worker: Probe) -> None:
        if self.info.start == "fork":
            worker.fork_from(self._parent, IMPORT_TIMEOUT_S)
        else:
            worker.spawn(self._install.python, "worker", self._environment)
        if error := await_replies([worker], IMPORT_TIMEOUT_S).get("error"):
            raise ProcessFault("crashes", error)

    @property
    def is_broken(self) -> bool:
        return self.info.start == "fork" and not self._parent.is_alive()

    def close(self) -> None:
        self._parent.stop()
