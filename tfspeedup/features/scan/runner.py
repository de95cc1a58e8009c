"""Runs a script once: as written or patched, watched or timed, whole or up to a given lap."""

import contextlib
import json
import os
import tempfile
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

from tfspeedup import system
from tfspeedup.engine.processes.launcher import Launcher, fixed_variables
from tfspeedup.engine.processes.worker_process import ProcessFault, WorkerProcess
from tfspeedup.engine.session import Session
from tfspeedup.environments.environment import Environment
from tfspeedup.features.scan.script import Script
from tfspeedup.features.scan.script_runs import FILE_ARRAYS, ScriptRun, WrittenFile
from tfspeedup.features.scan.written_files import describe_files, read_values
from tfspeedup.records.observations import Failure
from tfspeedup.sandbox.layer import FileChange
from tfspeedup.sandbox.replicas import is_within
from tfspeedup.worker.process.channel import Message

SERVER = "tfspeedup.features.scan.worker.execution"
# A process that overruns its limit by this much cannot even stop itself.
HUNG_AFTER_S = 30


@dataclass(frozen=True)
class Plan:
    limit_s: float
    """It is stopped then, wherever it is."""
    cost_limit_s: float | None = None
    """The same, but waiting for a core does not count."""
    budget_s: float | None = None
    """It is cut at the next lap of an outer loop."""
    stop_at: tuple[str, int] | None = None
    timed: bool = False
    """Nothing may slow it."""
    skewed_clock: bool = False
    same_draws: bool = False
    """Random ops without a seed draw the same numbers eagerly and in a graph."""
    other_draws: bool = False
    """Seeded ones do too, and so no longer draw the numbers that the seed gives."""
    nudged: str | None = None
    """After some calls of this function, the variables are moved by a rounding error."""
    controlled: str | None = None
    """Some calls of this tf.function are first made eagerly, from the same variables."""
    watch: bool = False
    diagnose: bool = False
    """Also look for Python's side effects."""
    replayed: list[str] = field(default_factory=list)
    """Functions and loops to time against a replay. The run ends when that is done."""
    most_builds: dict[str, int] = field(default_factory=dict)
    """The traces or compilations of a function at which the run is given up."""


class ScriptRunner:
    def __init__(self, session: Session, environment: Environment) -> None:
        self.session = session
        # A plot window would wait for a person.
        self._environment = environment.with_variables({"MPLBACKEND": "Agg"})
        self._needs: dict[Script, dict[str, str | None]] = {}

    def launcher(self, script: Script) -> Launcher:
        """Return a launcher with the variables that the script sets before its import."""
        return self.session.launcher(self._environment.with_variables(self._needs.get(script, {})))

    def run(self, script: Script, plan: Plan, patched: Mapping[str, bytes] = {}) -> ScriptRun:
        """Run the script. `patched` holds the source that stands in for each of some files."""
        report = self._report(script, plan, patched)
        if needed := report.get("needs_variables"):
            self._needs[script] = needed
            report = self._report(script, plan, patched)
        return ScriptRun(**report)

    def _job(self, script: Script, patched: Mapping[str, bytes], folder: Path) -> Message:
        stand_ins = {file: folder / f"{number}.py" for number, file in enumerate(patched)}
        for file, stand_in in stand_ins.items():
            stand_in.write_bytes(patched[file])
        (folder / "stdin").write_bytes(script.stdin)
        needs, settings = self._needs.get(script, {}), self.session.settings
        return {
            "argv": script.argv,
            "module": script.module,
            "path": str(script.cwd / script.argv[0]),
            "file": str(script.file),
            "root": str(script.root),
            "cwd": str(script.cwd),
            "stdin": str(folder / "stdin"),
            "patched": {file: str(stand_in) for file, stand_in in stand_ins.items()},
            "report": str(folder / "report.json"),
            "device": settings.device,
            "in_place": settings.in_place,
            "watch_variables": not needs,
            "restored_variables": {name: os.environ.get(name) for name in needs},
            "fixed_variables": list(fixed_variables(settings.device)),
        }

    def _report(self, script: Script, plan: Plan, patched: Mapping[str, bytes]) -> Message:
        session, launcher = self.session, self.launcher(script)
        arrays = Path(tempfile.mkdtemp(dir=session.scratch))
        layer = session.new_layer([script.cwd, script.root])
        with contextlib.closing(WorkerProcess(session.scratch, SERVER, layer)) as process:
            job = self._job(script, patched, process.folder)
            try:
                launcher.start_worker(process)
                process.send({**job, **asdict(plan), **process.address, "arrays": str(arrays)})
                process.await_exit(1.5 * plan.limit_s + HUNG_AFTER_S)
            except ProcessFault as fault:
                return {"ending": "crashed", "failure": fault.failure}
            report = _read_report(process, Path(job["report"]))
            opened = report.pop("opened", None)
            if report["ending"] in ("finished", "cut") and "failure" not in report:
                session.keep_downloads(layer)
                if written := self._written(process, opened):
                    read_values(written, launcher, session.scratch, arrays / FILE_ARRAYS)
                report["written"] = written
        return {**report, "arrays": arrays}

    def _written(
        self, process: WorkerProcess, opened: Mapping[str, int] | None
    ) -> dict[str, WrittenFile] | None:
        """Describe the files written. Without a sandbox, only those Python opened are known."""
        session = self.session
        if process.layer and session.sandbox:
            caches = session.sandbox.downloads.caches
            return describe_files(
                c for c in process.layer.changes() if not is_within(c.path, caches)
            )
        if opened is None:
            return None
        starts = {Path(name): start for name, start in opened.items()}
        own = (path for path in starts if path.is_file() and not is_within(path, [session.scratch]))
        return describe_files((FileChange(path, "changed", path) for path in own), starts)


def _read_report(process: WorkerProcess, file: Path) -> Message:
    status = process.stop()
    report: Message = {"ending": "crashed"}
    if file.exists():
        report = json.loads(process.in_real_paths(file.read_text()))
    for stream in ("stdout", "stderr"):
        text = (process.folder / stream).read_bytes().decode(errors="replace")
        report[stream] = process.in_real_paths(text)
    if report["ending"] == "crashed" or system.has_crashed(status):
        how = system.how_it_ended(status)
        report.setdefault("failure", Failure(kind="crashes", reason=f"its process {how}"))
    return {**report, "status": status}
