"""Turns a SPEC into an interpreter that has TensorFlow, installing it into the cache if need be."""

import datetime
import hashlib
import importlib.util
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import filelock
import uv
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from tfspeedup import paths
from tfspeedup.engine.releases import Release, find_release, listed_releases, matching_release
from tfspeedup.errors import InputError

Notify = Callable[[str], None]

# Written last, so an interrupted install lacks it.
COMPLETE_MARKER = "tfspeedup-complete"
# A release gets the dependencies of its day: today's Keras would change what 2.16 means.
DEPENDENCY_WINDOW = datetime.timedelta(days=7)


@dataclass(frozen=True)
class Install:
    label: str
    """Names it in results, so it holds no path."""
    python: Path
    release: str | None = None


@dataclass(frozen=True)
class CachedInstall:
    name: str
    folder: Path
    complete: bool

    def size_bytes(self) -> int:
        return sum(path.lstat().st_size for path in self.folder.rglob("*"))


def resolve_install(spec: str | None, device: str, notify: Notify) -> Install:
    """With no SPEC: the TensorFlow beside tfspeedup, or else the newest listed release."""
    if spec is None:
        if importlib.util.find_spec("tensorflow"):
            return Install("installed", Path(sys.executable))
        newest = listed_releases()[-1]
        notify(
            f"No TensorFlow is installed beside tfspeedup: using {newest.version} from the cache."
        )
        return install_release(newest, device, notify)
    if matching_release(spec) or re.fullmatch(r"\d+(\.\w+)+", spec):
        return install_release(find_release(spec), device, notify)
    return _resolve_unlisted(spec, notify)


def install_release(release: Release, device: str, notify: Notify) -> Install:
    if release.spec:
        python = _resolve_unlisted(release.spec, notify).python
        return Install(release.version, python, release.version)
    supported = platform.python_version() in SpecifierSet(release.python)
    cutoff = (release.date + DEPENDENCY_WINDOW).isoformat()
    python = _cached_python(
        f"{release.version}-{'gpu' if device == 'gpu' else 'cpu'}",
        [release_requirement(release.version, device), "--exclude-newer", cutoff],
        notify,
        base_python=sys.executable if supported else release.python,
    )
    return Install(release.version, python, release.version)


def release_requirement(version: str, device: str) -> str:
    if device == "gpu":
        # The extra that brings CUDA's libraries exists from 2.14 on.
        extra = "[and-cuda]" if Version(version) >= Version("2.14") else ""
        return f"tensorflow{extra}=={version}"
    has_cpu_wheel = sys.platform == "linux" and platform.machine() == "x86_64"
    return f"tensorflow{'-cpu' if has_cpu_wheel else ''}=={version}"


def _resolve_unlisted(spec: str, notify: Notify) -> Install:
    path = Path(spec).expanduser().absolute()
    if path.suffix == ".whl" and path.is_file():
        with path.open("rb") as wheel:
            digest = hashlib.file_digest(wheel, "sha256").hexdigest()
        return Install(path.stem, _cached_python(f"{path.stem}-{digest[:8]}", [str(path)], notify))
    if path.is_file():
        return Install("interpreter", path)
    if _python_in(path).is_file():
        return Install("interpreter", _python_in(path))
    if re.fullmatch(r"python[\d.]*", spec) and (found := shutil.which(spec)):
        return Install("interpreter", Path(found))
    try:
        requirement = None if path.suffix == ".whl" else Requirement(spec)
    except InvalidRequirement:
        requirement = None
    if requirement is None:
        raise InputError(
            f"{spec} is not a release, a pip requirement, an existing wheel or an interpreter."
        )
    # An open requirement such as tf-nightly means something new each day.
    pinned = any(s.operator == "==" and "*" not in s.version for s in requirement.specifier)
    day = "" if pinned else f"-{datetime.date.today()}"
    name = f"{requirement.name}-{hashlib.sha256(spec.encode()).hexdigest()[:8]}{day}"
    label = f"{requirement.name}{requirement.specifier}"
    return Install(label, _cached_python(name, [spec], notify))


def resolve_installs(specs: Sequence[str | None], device: str, notify: Notify) -> list[Install]:
    """Labels that repeat get numbers, as when a release is compared with itself."""
    installs = [resolve_install(spec, device, notify) for spec in specs]
    labels = [install.label for install in installs]
    return [
        replace(install, label=f"{install.label} #{labels[: i + 1].count(install.label)}")
        if labels.count(install.label) > 1
        else install
        for i, install in enumerate(installs)
    ]


def _python_in(environment: Path) -> Path:
    return environment / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def _installs_folder() -> Path:
    return paths.cache() / "installs"


def _lock(name: str) -> filelock.BaseFileLock:
    return filelock.FileLock(_installs_folder() / f"{name}.lock")


def _cached_python(
    name: str, pip_arguments: list[str], notify: Notify, base_python: str = sys.executable
) -> Path:
    name = f"{name}-py{sys.version_info.major}.{sys.version_info.minor}"
    folder = _installs_folder() / name
    python = _python_in(folder)
    if _is_complete(folder):
        return python
    folder.parent.mkdir(parents=True, exist_ok=True)
    notify(f"Installing {pip_arguments[0]} into the cache; this happens once.")
    with _lock(name):
        if _is_complete(folder):  # another run installed it while this one waited
            return python
        shutil.rmtree(folder, ignore_errors=True)
        for command in (
            ["venv", "--no-project", "--python", base_python, str(folder)],
            # Bytecode halves the time that every worker's import takes.
            ["pip", "install", "--python", str(python), "--compile-bytecode", *pip_arguments],
        ):
            done = subprocess.run(
                [uv.find_uv_bin(), "--color", "never", *command],
                capture_output=True,
                encoding="utf-8",
                errors="replace",
            )
            if done.returncode:
                shutil.rmtree(folder, ignore_errors=True)
                reason = done.stderr.strip()[-1500:]
                raise InputError(f"Could not install {pip_arguments[0]}:\n{reason}")
        (folder / COMPLETE_MARKER).touch()
    return python


def _is_complete(folder: Path) -> bool:
    return (folder / COMPLETE_MARKER).exists() and _python_in(folder).exists()


def cached_installs() -> list[CachedInstall]:
    folders = sorted(path for path in _installs_folder().glob("*") if path.is_dir())
    return [CachedInstall(folder.name, folder, _is_complete(folder)) for folder in folders]


def remove_install(install: CachedInstall) -> None:
    with _lock(install.name):
        (install.folder / COMPLETE_MARKER).unlink(missing_ok=True)
        shutil.rmtree(install.folder)
