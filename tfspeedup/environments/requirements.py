"""Reads each REQUIREMENT of --with: a package, a requirements file, a wheel or a local project."""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import InvalidVersion, Version

from tfspeedup.environments import trees
from tfspeedup.environments.git import GitError, git
from tfspeedup.environments.installs import UvError, recent_folder, run_uv
from tfspeedup.errors import InputError, Notify
from tfspeedup.files import short_hash

PROJECT_FILES = ("pyproject.toml", "setup.py")
ARCHIVES = (".whl", ".zip", ".gz")
PARTS = re.compile(r"(?P<flag>(?:-[erc]|--editable|--requirement|--constraint)[\s=]*)?"
                   r"(?P<path>.*?)(?P<extras>\[[\w\s,.-]*\])?", re.DOTALL)  # fmt: skip
MAX_NESTED_FILES = 10


class RequirementReader:
    def __init__(
        self, python: Path, notify: Notify, relocate: Callable[[Path], Path] = lambda path: path
    ) -> None:
        """`relocate` gives a path's place in the revision that is measured."""
        self._python, self._notify, self._relocate = python, notify, relocate
        self.projects: list[Path] = []

    def lines(self, requirements: Sequence[str]) -> list[str]:
        """As in a requirements file that can stand anywhere. Local projects become wheels."""
        return [line for text in requirements for line in self._read(text.strip(), Path.cwd(), 0)]

    def _read(self, text: str, folder: Path, depth: int) -> Iterator[str]:
        parts = PARTS.fullmatch(text)
        assert parts
        flag, name = (parts["flag"] or "").lstrip("-")[:1], parts["path"]
        if "://" in text or (depth and text.startswith("-") and not flag):
            yield text[len(parts["flag"]) :] if flag == "e" else text
            return
        # As for pip, a bare name is a package, even if a folder has that name.
        is_path = flag or name.startswith((".", "~")) or "/" in name or os.sep in name
        given = folder / Path(name).expanduser()
        path = self._relocate(given.resolve())
        if is_path and path.is_dir():
            yield _wheel_line(self._wheel_of(path, name), parts["extras"])
        elif path.is_file() and path.suffix in ARCHIVES:
            yield _wheel_line(_kept_copy(path), parts["extras"])
        elif path.is_file() and flag == "c":
            yield f"-c {_kept_copy(path)}"
        elif path.is_file():
            yield from self._read_file(path, depth + 1)
        elif is_path or path.suffix in (".txt", ".in", *ARCHIVES):
            raise InputError(f"--with: there is no file or folder {name}.")
        else:
            try:
                yield str(Requirement(text.partition(" --hash")[0]))
            except InvalidRequirement as error:
                raise InputError(f"--with: {text!r} is no requirement: {error}") from error

    def _read_file(self, path: Path, depth: int) -> Iterator[str]:
        if path.name in PROJECT_FILES:
            yield _wheel_line(self._wheel_of(path.parent, path.name), None)
            return
        if depth > MAX_NESTED_FILES:
            raise InputError(f"{path} includes itself.")
        try:
            text = path.read_text("utf-8-sig")
        except UnicodeDecodeError as error:
            raise InputError(f"{path} is not UTF-8 text. Save it as that.") from error
        for line in text.replace("\\\n", " ").splitlines():
            if line := re.sub(r"(^|\s)#.*", "", line).strip():
                yield from self._read(line, path.parent, depth)

    def _wheel_of(self, project: Path, name: str) -> Path:
        if not any((project / file).exists() for file in PROJECT_FILES):
            raise InputError(
                f"--with: {name} has no {' or '.join(PROJECT_FILES)} to install it by."
            )
        self.projects.append(project)
        files = trees.project_files(project)
        folder = recent_folder(short_hash(f"{self._python} {trees.contents_of(project, files)}"))
        if not any(folder.glob("*.whl")):
            self._notify(f"Building the project in {project.name}.")
            with tempfile.TemporaryDirectory(dir=folder) as staging:
                copy, out = Path(staging, "project"), Path(staging, "out")
                trees.copy_files(project, files, copy)  # a build litters its folder
                arguments = ("build", "--wheel", "--python", self._python, "--out-dir", out, copy)
                try:
                    run_uv(*arguments, SETUPTOOLS_SCM_PRETEND_VERSION=_tagged_version(project))
                except UvError as error:
                    raise InputError(f"Could not build {name}:\n{error}") from error
                for wheel in out.glob("*.whl"):
                    wheel.replace(folder / wheel.name)
        return next(folder.glob("*.whl"))


def _tagged_version(project: Path) -> str:
    """For a build that would ask git, since the copy has no history."""
    with contextlib.suppress(GitError, InvalidVersion):
        return str(Version(git(project, "describe", "--tags", "--abbrev=0")))
    return "0"


def _kept_copy(path: Path) -> Path:
    """Under a name that changes with its content, so that no install of it goes stale."""
    copy = recent_folder(short_hash(path.read_bytes())) / path.name
    return copy if copy.exists() else Path(shutil.copy(path, copy))


def _wheel_line(archive: Path, extras: str | None) -> str:
    name = f"{archive.name.partition('-')[0]}{extras or ''} @ " * (archive.suffix == ".whl")
    return name + archive.as_uri()
