"""Runs the script, ends it where the job says, and writes what happened to a file."""

from __future__ import annotations

import atexit
import builtins
import contextlib
import gc
import io
import json
import os
import pkgutil
import random
import runpy
import sys
import threading
import time
import traceback
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

import numpy as np

from tfspeedup import system
from tfspeedup.features.scan.worker import gpu
from tfspeedup.features.scan.worker.instrumenting import NEVER, Sources
from tfspeedup.features.scan.worker.keras_calls import KerasCalls
from tfspeedup.features.scan.worker.outline import FIT_LOOP
from tfspeedup.features.scan.worker.outside_world import OutsideWorld
from tfspeedup.features.scan.worker.replays import Replays
from tfspeedup.features.scan.worker.skewed_clock import skew_clocks
from tfspeedup.features.scan.worker.values import Values
from tfspeedup.features.scan.worker.watcher import Watcher
from tfspeedup.tf.private_names import UnsupportedRelease
from tfspeedup.tf.runtime_counters import RuntimeCounters
from tfspeedup.tf.stand_in_draws import StandInDraws
from tfspeedup.worker.loading.seeds import SEED, seed_everything
from tfspeedup.worker.loading.variables import stopping_at_new_variables
from tfspeedup.worker.process.channel import Channel, Message
from tfspeedup.worker.process.failures import describe_failure

WATCHDOG_S = 0.2
SAMPLING_S = 0.005
# The run is cut only in a loop that has lasted this share of the budget: no step is that long.
OUTER_SHARE = 0.05
_exit = os._exit


def serve(channel: Channel) -> None:
    channel.send({})
    Execution(channel.receive()).execute()


class Execution:
    def __init__(self, job: Message) -> None:
        self._job, self._pid = job, os.getpid()
        self._root = Path(job["root"])
        stop_at: tuple[str | None, int] = job["stop_at"] or (None, NEVER)
        self._loop, self._last_lap = stop_at
        has_hooks = job["watch"] or bool(job["replayed"])
        self._sources = Sources(self._root, job["patched"], has_hooks, self._loop)
        self._sources.limit_of = lambda loop: self._last_lap if loop == self._loop else NEVER
        self._values = Values(Path(job["arrays"]))
        self._report: Message = {name: job[name] for name in ("same_draws", "other_draws")}
        self._outside = OutsideWorld(job)
        self._keras = KerasCalls(self._sources, job["watch"], self._lap)
        self._ending = threading.Lock()
        self._watcher = None
        hooks: dict[str, Any] = {"laps": self._sources.laps, "limits": self._sources.limits}
        hooks["lap"] = self._lap
        if job["watch"]:
            watcher = Watcher(job, self._sources, self._values, lambda: self._stop("rebuilds"))
            hooks.update(enter=watcher.enter, leave=watcher.leave, muted=watcher.muted)
            hooks.update(starts=self._sources.starts, now=watcher.now)
            self._watcher = watcher
        if job["replayed"]:
            replays = Replays(job["replayed"], self._sources.loops, lambda: self._stop("stopped"))
            hooks.update(enter=replays.enter, leave=replays.leave, lap=replays.lap, muted=())
            hooks.update(starts={}, now=float)
            self._sources.limit_of = lambda loop: 0 if loop in job["replayed"] else NEVER
            self._report["replays"] = replays.found
        vars(builtins).update({f"_tfs_{name}_": hook for name, hook in hooks.items()})
        if job["timed"]:  # it pays for full collections, as a plain one does
            gc.unfreeze()
            gc.collect()
        self._began = time.perf_counter(), time.process_time()

    def execute(self) -> None:
        job = self._job
        main = self._become_the_script()
        atexit.register(self._finish, "finished")  # runs after those that the script registers
        os._exit = self._exit_early
        if not job["timed"]:
            self._outside.listen()
        threading.Thread(target=self._watchdog, daemon=True).start()
        watching = stopping_at_new_variables(job["fixed_variables"], self._start_again_with)
        try:
            with watching if job["watch_variables"] else contextlib.nullcontext():
                if job["watch_variables"] and _hides_an_imported_module(sys.path[0]):
                    paths = [sys.path[0], *filter(None, [os.environ.get("PYTHONPATH")])]
                    self._start_again_with({"PYTHONPATH": os.pathsep.join(paths)})
                if job["module"]:
                    runpy.run_module(job["module"], run_name="__main__", alter_sys=True)
                else:
                    exec(self._sources.compile(job["path"]), vars(main))
        except SystemExit:
            raise
        except BaseException as error:
            self._report["failure"] = describe_failure(error, self._root)
            traceback.print_exc()
            sys.exit(1)

    def _start_again_with(self, variables: dict[str, str | None]) -> None:
        """Ask for a new start, without raising, which a script such as pytest would catch."""
        self._report["needs_variables"] = variables
        self._stop("stopped")

    def _become_the_script(self) -> ModuleType:
        job = self._job
        os.chdir(job["cwd"])
        os.dup2(os.open(job["stdin"], os.O_RDONLY | system.BINARY), 0)
        for name, value in job["restored_variables"].items():  # the script sets them itself
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})
        sys.argv = job["argv"]
        sys.path.insert(0, job["cwd"] if job["module"] else str(Path(job["file"]).parent))
        self._boot = sys.modules["__main__"]
        main = sys.modules["__main__"] = ModuleType("__main__")
        loader = SourceFileLoader("__main__", job["path"])
        vars(main).update(
            __file__=job["path"], __cached__=None, __builtins__=builtins, __loader__=loader
        )
        seed_everything()
        # Every NumPy generator without a seed starts from this, such as that of a Gym environment.
        vars(np.random.bit_generator)["randbits"] = random.Random(SEED).getrandbits
        if job["same_draws"]:
            kept_seed = None if job["other_draws"] else SEED
            draws = StandInDraws(across_xla=False, unless_seeded_otherwise=kept_seed)
            if self._watcher:
                self._watcher.restart_draws = draws.restart
        if job["skewed_clock"]:
            skew_clocks()
        return main

    def _elapsed(self) -> tuple[float, float]:
        """The script's own seconds, by the clock and on the processors."""
        wall, cpu = time.perf_counter() - self._began[0], time.process_time() - self._began[1]
        if watcher := self._watcher:
            return wall - watcher.overhead_s, cpu - watcher.cpu_overhead_s
        return wall, cpu

    def _watchdog(self) -> None:
        job, limits = self._job, self._sources.limits
        while True:
            time.sleep(SAMPLING_S if self._watcher else WATCHDOG_S)
            if self._watcher:
                self._watcher.sample()
            wall, cpu = self._elapsed()
            cost = wall if job["device"] == "gpu" else min(wall, cpu)
            if wall > job["limit_s"] or cost > (job["cost_limit_s"] or wall):
                self._stop("stopped")
            if wall > (job["budget_s"] or wall):
                limits[:] = [0] * len(limits)

    def _lap(self, number: int) -> None:
        """Cuts the run at the start of a lap, where a later run can stop too."""
        if os.getpid() != self._pid or threading.current_thread() is not threading.main_thread():
            return
        loop = self._sources.loops[number]
        if self._watcher and not self._loop and not self._is_outer(number, self._watcher):
            return
        self._report["cut_at"] = loop, self._sources.laps[number]
        self._stop("cut")

    def _is_outer(self, number: int, watcher: Watcher) -> bool:
        loop = self._sources.loops[number]
        long_s, call = OUTER_SHARE * self._job["budget_s"], watcher.stack[-1]
        if loop == FIT_LOOP:
            return self._keras.open_seconds > long_s
        is_long = watcher.now() - self._sources.starts[number] > long_s
        return is_long and not call.log.wrappers and loop.startswith(f"{call.log.key}@")

    def _exit_early(self, status: int) -> NoReturn:
        self._finish("finished")
        _exit(status)

    def _stop(self, ending: str) -> None:
        """Exit without unwinding, since a handler might save a half-trained model, or go on."""
        if os.getpid() != self._pid:
            return
        try:
            if not self._finish(ending):
                return
            for stream in (sys.stdout, sys.stderr, *(_open_files() if ending == "cut" else ())):
                with contextlib.suppress(OSError, ValueError, AttributeError):
                    stream.flush()
        except Exception:
            traceback.print_exc()
        _exit(0)

    def _finish(self, ending: str) -> bool:
        if os.getpid() != self._pid or not self._ending.acquire(blocking=False):
            return False
        sys.setprofile(None)
        if self._job["device"] == "gpu":
            gpu.wait_for_queued_work()
            self._report.update(used_gpu=gpu.was_used(), tf32=gpu.rounds_to_tf32())
        wall, cpu = self._elapsed()
        report = {**self._report, "ending": ending, "seconds": wall, "cpu_seconds": cpu}
        report["peak_memory_bytes"] = system.peak_memory_bytes()
        report.update(self._outside.report())
        report["files"] = sorted(set(self._sources.files.values()))
        report["laps"] = dict(zip(self._sources.loops, self._sources.laps))
        if watcher := self._watcher:
            report["open_calls"] = [call.log.key for call in watcher.stack]
            report.update(functions=watcher.report(), forced_eager=watcher.forced_eager)
            report.update(overhead_s=watcher.overhead_s, input_s=_seconds_waited_for_input())
            report.update(keras_calls=self._keras.report(), agreements=watcher.agreements)
        if ending in ("finished", "cut") and "failure" not in report:
            report["variables"] = self._values.variables()
            report["skipped_variables"] = self._values.skipped_variables
        Path(self._job["report"]).write_text(json.dumps(report))
        return True


def _open_files() -> list[io.IOBase]:
    """List the script's open files, since what waits in their buffers is compared too."""
    return [found for found in gc.get_objects() if issubclass(type(found), io.IOBase)]


def _seconds_waited_for_input() -> float | None:
    """Read the wait that TensorFlow counts, in eager code, graphs and Keras's loops alike."""
    try:
        return RuntimeCounters().input_us.read() / 1e6
    except UnsupportedRelease:
        return None


def _hides_an_imported_module(folder: str) -> bool:
    """Whether Python would have found a module of the user's in place of an imported one."""
    modules = (sys.modules.get(found.name) for found in pkgutil.iter_modules([folder]))
    return any(module and module.__name__ not in ("__main__", "tfspeedup") for module in modules)
