"""Reads a user's repository. Nothing here writes to its tree, index or refs."""

import os
import subprocess
import tempfile
from pathlib import Path

from tfspeedup.errors import InputError

SUBMODULE_MODE = "160000"


class GitError(InputError):
    pass


def git(folder: Path, *arguments: str, index: Path | None = None) -> str:
    # Inside a hook these name the user's own index and repository.
    variables = {n: v for n, v in os.environ.items() if n not in ("GIT_INDEX_FILE", "GIT_DIR")}
    variables |= {"GIT_INDEX_FILE": str(index)} if index else {}
    try:
        done = subprocess.run(["git", "-C", folder, *arguments], env=variables, capture_output=True)
    except FileNotFoundError as error:
        raise GitError("git is not installed.") from error
    if done.returncode:
        raise GitError(f"git {arguments[0]} failed: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout).removesuffix("\n")


def repository_around(folder: Path) -> Path:
    try:
        return Path(git(folder, "rev-parse", "--show-toplevel")).resolve()
    except GitError as error:
        raise GitError(f"{folder} is in no usable git repository. {error}") from error


def commit_of(root: Path, revision: str) -> str:
    try:
        return git(root, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    except GitError as error:
        raise InputError(
            f"{root} has no revision {revision}.{_how_to_get(root, revision)}"
        ) from error


def _how_to_get(root: Path, revision: str) -> str:
    remotes = git(root, "remote").split()
    for remote in remotes:
        if git(root, "for-each-ref", f"refs/remotes/{remote}/{revision}"):
            return f" Did you mean git:{remote}/{revision}?"
    if git(root, "rev-parse", "--is-shallow-repository") != "true":
        return " Check the name, or fetch it." if remotes else ""
    remote = "origin" if "origin" in remotes or not remotes else remotes[0]
    name = revision.removeprefix(f"{remote}/")
    if set(revision) & set("~^@") or all(c in "0123456789abcdef" for c in revision):
        command = f"git fetch --unshallow {remote}"
    else:
        ref = f"refs/remotes/{revision}" if name != revision else name
        command = f"git fetch --depth=1 {remote} {name}:{ref}"
    return f" This clone is shallow: run `{command}`, or set fetch-depth: 0 in actions/checkout."


def listed_files(folder: Path, *selection: str) -> list[str]:
    names = git(folder, "ls-files", "-z", "--exclude-standard", *selection).split("\0")
    return sorted({name.rstrip("/") for name in names if name})


def write_commit(root: Path, commit: str, folder: Path) -> None:
    """With its submodules, where those are checked out."""
    with tempfile.TemporaryDirectory() as name:
        index, plain = Path(name) / "index", ("-c", "core.sparseCheckout=false")
        git(root, *plain, "-c", "core.splitIndex=false", "read-tree", commit, index=index)
        git(root, *plain, "checkout-index", "--all", f"--prefix={folder}/", index=index)
    for entry in filter(None, git(root, "ls-tree", "-rz", commit).split("\0")):
        description, path = entry.split("\t", 1)
        mode, _, pinned = description.split()
        if mode == SUBMODULE_MODE and (root / path / ".git").exists():
            write_commit(root / path, commit_of(root / path, pinned), folder / path)
