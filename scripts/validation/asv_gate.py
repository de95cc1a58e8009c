"""The same questions for `asv continuous`."""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from tfspeedup import paths
from tfspeedup.records.record import FULL_ROUNDS
from tfspeedup.records.store import read_records
from tfspeedup.subjects.catalogue import workloads
from validation.disturbances import slowed_python
from validation.gate import GATE_CASES
from validation.steps import RELEASE, Target, new_records_folder, once, tensorflow, timed


def _changed_rows(output: str) -> list[str]:
    if "SIGNIFICANTLY" not in output and not re.search("PERFORMANCE (IN|DE)CREASED", output):
        raise RuntimeError(f"asv reached no verdict:\n{output}")
    return re.findall(r"^\| *[-+!] .*", output, re.MULTILINE)


def _project() -> Path:
    folder = new_records_folder()
    (folder / "benchmarks").symlink_to(paths.SUITE / "benchmarks")
    (folder / "asv.conf.json").write_bytes((paths.SUITE / "asv.conf.json").read_bytes())
    return folder


def _continuous(new_python: Path) -> list[str]:
    folder = _project()
    releases = [
        {"version": version, "date": "2026-01-01", "spec": str(python)}
        for version, python in (("old", tensorflow().python), ("new", new_python))
    ]
    (folder / "releases.json").write_text(json.dumps(releases))
    selected = rf"\.({'|'.join(GATE_CASES)})\.track_steady_state"
    _, output = timed(
        *(sys.executable, "-m", "asv", "continuous", "old", "new", "-b", selected),
        cwd=folder,
        env={"TFSPEEDUP_RELEASES": str(folder / "releases.json")},
    )
    return _changed_rows(output)


def injected_slowdown() -> Iterator[Target]:
    rows = once("asv-injected", lambda: _continuous(slowed_python(30)))
    caught = sum("+" in row.split("|")[1] and "'eager'" not in row for row in rows)
    cells = sum(mode != "eager" for name in GATE_CASES for mode in workloads()[name].modes)
    yield Target(
        "asv finds 80% of cells with 30% added", f"{caught} of {cells}", caught >= 0.8 * cells
    )


def _whole_run() -> dict[str, float]:
    folder = _project()
    command = ("-m", "asv", "run", f"{RELEASE}^!", "-b", "^(?!applications)")
    seconds, _ = timed(sys.executable, *command, cwd=folder)
    arms = [arm for record in read_records(folder / "results") for arm in record.arms]
    fewest = min(len(arm.samples) for arm in arms if arm.is_timed)
    return {"minutes": seconds / 60, "arms": len(arms), "fewest": fewest}


def whole_release() -> Iterator[Target]:
    run = once("asv-run", _whole_run)
    found = "{minutes:.0f} minutes, for {arms} arms with {fewest} samples or more".format(**run)
    met = run["minutes"] <= 45 and run["fewest"] >= FULL_ROUNDS
    yield Target("`asv run` without applications takes 45 minutes", found, met)
