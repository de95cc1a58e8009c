"""Starts every worker of one environment: by a fork where that is safe, and otherwise afresh."""

import dataclasses
import functools
import json
import os
import sys
import time
from pathlib import Path

from tfspeedup.engine.processes.worker_process import (
    ProcessFault,
    WorkerProcess,
    ask,
    await_replies,
)
from tfspeedup.environments.environment import Environment, tuning_variables
from tfspeedup.errors import InputError
from tfspeedup.files import short_hash
from tfspeedup.records.configs import config_text
from tfspeedup.records.record import InstallInfo
from tfspeedup.sandbox.layer import Layer
from tfspeedup.worker.process.revision import REVISION_VARIABLE

IMPORT_TIMEOUT_S = 180


def fixed_variables(device: str) -> dict[str, str]:
    """Return the variables that workers rely on, whatever the subject sets."""
    return {
        "TF_CPP_MIN_LOG_LEVEL": "0",
        "TF_CPP_VMODULE": "device_compilation_profiler=1",  # one line per XLA compilation
        **({} if device == "gpu" else {"CUDA_VISIBLE_DEVICES": "-1"}),
    }


def process_variables(environment: Environment, device: str, scratch: Path) -> dict[str, str]:
    revision = environment.revision and dataclasses.asdict(environment.revision)
    variables = {
        **os.environ,
        "KERAS_BACKEND": "tensorflow",
        "PYTHONIOENCODING": "utf-8",
        **dict(environment.variables),
        REVISION_VARIABLE: json.dumps(revision, default=str) if revision else None,
        "TMPDIR": str(scratch),  # killed workers cannot remove AutoGraph's files
        **fixed_variables(device),
    }
    return {name: value for name, value in variables.items() if value is not None}


class Launcher:
    def __init__(
        self,
        environment: Environment,
        device: str,
        allow_fork: bool,
        scratch: Path,
        layer: Layer | None = None,
    ) -> None:
        """Start importing TensorFlow, and return at once. `info` waits for the import.

        With a `layer`, that import runs in the sandbox.
        """
        self._began = time.monotonic()
        self.import_s = 0.0
        """The seconds from its start until `info` was ready."""
        self._environment = environment
        self._python: list[str | Path] = [*environment.emulator, environment.python]
        self._timeout_s = IMPORT_TIMEOUT_S * environment.slowdown
        self._on_gpu = device == "gpu"
        # macOS's system libraries do not survive a fork.
        self._allow_fork = allow_fork and sys.platform == "linux"
        self._variables = process_variables(environment, device, scratch)
        self._parent = WorkerProcess(scratch, layer=layer)
        try:
            self._parent.spawn(self._python, self._variables)
        except OSError as error:
            self._parent.close()
            reason = f"Cannot run {environment.python} as Python: {error.strerror}."
            raise InputError(reason) from error

    @functools.cached_property
    def info(self) -> InstallInfo:
        environment = self._environment
        try:
            hello = await_replies([self._parent], self._timeout_s)
        except ProcessFault as fault:
            hello = {"error": f"cannot import TensorFlow: {fault}{fault.last_lines}"}
        if "error" in hello:
            raise InputError(f"{environment.python} {hello['error']}")
        self.import_s = time.monotonic() - self._began
        is_safe = hello["can_fork"] and not (self._on_gpu and hello["touched_gpus"])
        forks = self._allow_fork and is_safe
        gpus = self._gpus(hello["versions"]["tensorflow"], forks) if self._on_gpu else []
        if not forks:
            self._parent.stop()
        tuning = tuning_variables()
        # Two interpreters can hold the same packages, and yet one of them be edited.
        place = "" if environment.managed else hello["home"]
        build = short_hash(repr((hello["contents"], place, tuning, environment.contents)))[:6]
        is_altered = bool(tuning or environment.contents)
        name = environment.unconfigured_label.partition(" #")[0]
        is_listed = name == environment.release and not is_altered
        return InstallInfo(
            label=environment.label,
            release=environment.release or hello["versions"]["tensorflow"],
            versions=dict(environment.extras) | hello["versions"],
            start="fork" if forks else "fresh",
            gpus=gpus,
            cuda_build=hello["cuda_build"],
            build=None if is_listed else build,
            published=hello["published"] and not (tuning or is_listed or environment.revision),
            config=config_text(environment.config),
            inherited=environment.inherited_variables(),
        )

    def _gpus(self, version: str, forks: bool) -> list[str]:
        gpus = ask([self._parent], {"do": "gpus", "forks": forks}, IMPORT_TIMEOUT_S)["gpus"]
        if not gpus:
            hint = " If it does see one outside tfspeedup, try --no-fork." if forks else ""
            raise InputError(
                f"TensorFlow {version} sees no GPU. It needs a build with CUDA's libraries, such "
                f"as the `gpu` extra installs, and a working driver.{hint}"
            )
        return gpus

    def start_worker(self, worker: WorkerProcess) -> None:
        if self.info.start == "fork":
            worker.fork_from(self._parent, self._timeout_s)
        else:
            worker.spawn(self._python, self._variables)
        if error := await_replies([worker], self._timeout_s).get("error"):
            raise ProcessFault("crashes", error)

    @property
    def is_broken(self) -> bool:
        return self.info.start == "fork" and not self._parent.is_alive()

    def close(self) -> None:
        self._parent.close()
