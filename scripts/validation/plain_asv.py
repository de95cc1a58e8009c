"""Runs the plain suite under asv, with asv's defaults."""

import json
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from tfspeedup import paths
from tfspeedup.subjects.catalogue import workloads
from validation.steps import HERE, tensorflow, timed


def arms_of(names: Sequence[str]) -> list[str]:
    return [f"{name} {mode}" for name in names for mode in workloads()[name].modes]


def site_packages(environment: Path) -> Path:
    return Path(sysconfig.get_path("purelib", vars={"base": environment}))


def write_project(folder: Path) -> None:
    """A project of two commits that differ in nothing, and that both use the cached release."""
    (folder / "libraries.pth").write_text(
        f"{site_packages(tensorflow().python.parents[1])}\n{paths.SUITE}\n"
        f"{sysconfig.get_path('purelib')}\n"
    )
    (folder / "benchmarks").symlink_to(HERE / "plain_suite")
    link = "import shutil, site, sys; shutil.copy(sys.argv[1], site.getsitepackages()[0])"
    config = {
        "version": 1,
        "project": "plain",
        "repo": ".",
        "branches": ["main"],
        "environment_type": "virtualenv",
        "build_command": [],
        "install_command": [f'python -c "{link}" {{conf_dir}}/libraries.pth'],
        "uninstall_command": [],
    }
    (folder / "asv.conf.json").write_text(json.dumps(config))
    commit = ["-c", "user.name=x", "-c", "user.email=x", "commit", "--allow-empty", "-m"]
    for command in (["init", "-b", "main"], [*commit, "old"], [*commit, "new"]):
        subprocess.run(["git", *command], cwd=folder, check=True, capture_output=True)
    plain_asv(folder, [], "machine", "--yes")
    plain_asv(folder, [], "setup")


def plain_asv(folder: Path, names: Sequence[str], *arguments: str) -> tuple[float, str]:
    env = {"PLAIN_SUITE_ARMS": ",".join(arms_of(names))}
    seconds, output = timed(sys.executable, "-m", "asv", *arguments, cwd=folder, env=env)
    if "failed" in output or "Error" in output:
        raise RuntimeError(output)
    return seconds, output
