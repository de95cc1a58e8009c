"""Runs tests in a Python that has both tfspeedup and TensorFlow, which this one lacks."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).parents[1]


def with_tensorflow(environment):
    """The variables under which this Python also imports the environment's packages."""
    script = "import sysconfig; print(sysconfig.get_path('purelib'))"
    theirs = subprocess.check_output([environment.python, "-c", script], text=True).strip()
    variables = {n: v for n, v in os.environ.items() if not n.startswith("PYTEST_")}
    return variables | {"PYTHONPATH": os.pathsep.join([theirs, sysconfig.get_path("purelib")])}


def run_cases(name, folder, python=sys.executable, variables=None, options=()):
    """Fails unless the file has tests, and every one of them passes."""
    report = folder / "report.xml"
    command = [python, "-m", "pytest", ROOT / "tests/inside_tensorflow" / name, *options]
    command += ["--noconftest", "-p", "no:cacheprovider", "--tb=short", f"--junit-xml={report}"]
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    counts = ElementTree.parse(report).find("testsuite").attrib
    assert int(counts["tests"]) > int(counts["skipped"]) == 0
