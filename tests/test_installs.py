import os
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
import uv
from support import cli, program

from tfspeedup import paths
from tfspeedup.environments.installs import COMPLETE_MARKER, cached_installs
from tfspeedup.environments.specs import resolve_environment
from tfspeedup.errors import InputError


@pytest.fixture
def wheel(tmp_path, monkeypatch):
    """A tiny wheel, and an empty cache."""
    monkeypatch.setenv("TFSPEEDUP_CACHE", str(tmp_path / "my caché"))
    path = tmp_path / "tiny-1.0-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("tiny.py", "")
        archive.writestr(
            "tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n"
        )
        archive.writestr(
            "tiny-1.0.dist-info/WHEEL",
            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        )
        archive.writestr("tiny-1.0.dist-info/RECORD", "")
    return str(path)


def test_two_runs_share_one_install(wheel):
    with ThreadPoolExecutor() as threads:
        first, second = threads.map(lambda _: resolve_environment(wheel, "cpu", print), range(2))
    assert first == second
    assert subprocess.call([first.python, "-c", "import tiny"]) == 0


def test_an_interrupted_install_is_done_again_and_can_be_removed(wheel):
    python = resolve_environment(wheel, "cpu", print).python
    (cached,) = cached_installs()
    (cached.folder / COMPLETE_MARKER).unlink()
    next(cached.folder.rglob("tiny.py")).unlink()
    assert "incomplete" in cli("installs")
    resolve_environment(wheel, "cpu", print)
    assert subprocess.call([python, "-c", "import tiny"]) == 0
    cli("installs", "--remove", "tiny")
    assert cached_installs() == []


def test_a_failed_install_leaves_nothing(wheel):
    os.truncate(wheel, 40)
    with pytest.raises(InputError, match="Could not install"):
        resolve_environment(wheel, "cpu", print)
    assert cached_installs() == []


def run_uv(*arguments):
    subprocess.run([uv.find_uv_bin(), "--quiet", *arguments], check=True)


@pytest.mark.slow
def test_the_wheel_works_in_an_empty_folder(tmp_path):
    run_uv("build", "--wheel", "--out-dir", tmp_path, paths.SUITE)
    (built,) = tmp_path.glob("*.whl")
    top_level = {name.split("/")[0] for name in zipfile.ZipFile(built).namelist()}
    assert {name for name in top_level if "dist-info" not in name} == {"tfspeedup"}
    environment, empty = tmp_path / "env", tmp_path / "empty földer"
    run_uv("venv", "--no-project", "--python", sys.executable, environment)
    constraints = paths.SUITE / "constraints.txt"
    run_uv("pip", "install", "--python", environment, "--constraint", constraints, built)
    empty.mkdir()
    installed = {"command": [environment / "bin" / "tfspeedup"], "cwd": empty}
    assert "tuple_maximum" in cli("list", **installed)
    target = program(empty, "def step(x): return x.numpy()")
    assert "No TensorFlow is installed" in cli("run", "cached_traces", "--rounds", 2, **installed)
    assert "fix-first" in cli("check", target, status=1, **installed)
    cli("report", **installed)
    assert (empty / "site" / "asv" / "index.html").exists()
