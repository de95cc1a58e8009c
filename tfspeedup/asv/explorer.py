"""Publishes asv's history explorer, with asv-tachyon's front end since that works offline."""

import contextlib
import io
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from asv.graph import Graph
from asv_tachyon.cli import cmd_install

from tfspeedup import paths
from tfspeedup.asv.export import export_to_asv
from tfspeedup.asv.naming import ENVIRONMENT_TYPE, PYTHON
from tfspeedup.asv.plugin import BRANCH, ReleaseHistory
from tfspeedup.errors import MeasurementError
from tfspeedup.files import write_file
from tfspeedup.records import Record

DATA = ("graphs", "index.json", "info.json", "regressions.json")
# The front end asks for these, and a browser logs an error for each that is missing.
OPTIONAL_DATA = {"commits.json": {}, "profiles.json": {"paths": {}}, "regressions-ignore.json": []}


def publish_explorer(records: Sequence[Record], out: Path) -> bool:
    """False if no result belongs to a listed release, so that asv has nothing to show."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if not export_to_asv(records, folder / "results"):
            return False
        config = {
            "version": 1,
            "project": "tfspeedup overview",
            "project_url": "../index.html",
            "plugins": [".tfspeedup.asv.plugin"],
            "dvcs": ReleaseHistory.dvcs,
            "repo": "releases.json",
            "branches": [BRANCH],
            "environment_type": ENVIRONMENT_TYPE,
            "pythons": [PYTHON],
        }
        (folder / "asv.conf.json").write_text(json.dumps(config))
        shutil.copy(paths.releases_file(), folder / "releases.json")
        done = subprocess.run(
            [sys.executable, "-m", "asv", "publish"],
            cwd=folder,
            env={**os.environ, "TFSPEEDUP_RELEASES": "releases.json"},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise MeasurementError(f"asv publish failed:\n{(done.stdout + done.stderr)[-1500:]}")
        out.mkdir(parents=True)
        for entry in DATA:
            shutil.move(folder / "html" / entry, out)
    _keep_measured(out)
    for entry, empty in OPTIONAL_DATA.items():
        (out / entry).write_text(json.dumps(empty))
    with contextlib.redirect_stdout(io.StringIO()):
        cmd_install(out, backup=False)
    return True


def _keep_measured(out: Path) -> None:
    """The front end fetches every listed benchmark for every machine, measured or not."""
    index = json.loads((out / "index.json").read_bytes())
    index["benchmarks"] = {
        name: benchmark
        for name, benchmark in index["benchmarks"].items()
        if (out / "graphs" / "summary" / f"{name}.json").exists()
    }
    (out / "index.json").write_text(json.dumps(index))
    for params, name in itertools.product(index["graph_param_list"], index["benchmarks"]):
        graph = out / f"{Graph.get_file_path(params, name)}.json"
        if not graph.exists():
            write_file(graph, "[]")
