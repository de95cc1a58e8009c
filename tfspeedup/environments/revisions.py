"""Turns git:REV into an environment that imports that revision of the user's repository."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from tfspeedup.environments import git, trees
from tfspeedup.environments.borrowing import lend_benchmark
from tfspeedup.environments.environment import Environment, Revision
from tfspeedup.environments.requirements import PROJECT_FILES
from tfspeedup.errors import InputError, Notify, readable

PREFIX = "git:"
WORKING_TREE = "."
SOURCE_FOLDERS = ("src", "lib", "python", ".")
BUILT_CODE = (".so", ".pyd", ".dylib", ".py")

Benchmarks = Mapping[Path, Collection[str]]
"""The names that are needed of each file."""


def is_revision(spec: str | None) -> bool:
    return bool(spec and spec.startswith(PREFIX))


class Repository:
    def __init__(self, benchmarks: Benchmarks, outputs: Collection[Path], notify: Notify) -> None:
        """The one around these files, or the current folder. `outputs` are no part of it."""
        self._benchmarks, self._notify = benchmarks, notify
        self._outputs = [path.resolve() for path in outputs]
        self._folders = sorted({path.parent for path in benchmarks}) or [Path.cwd().resolve()]
        self.root, *others = dict.fromkeys(map(git.repository_around, self._folders))
        if others:
            raise InputError(f"The targets are in two repositories, {self.root} and {others[0]}.")
        self._ignored = [
            path
            for name in git.listed_files(self.root, "--others", "--ignored", "--directory")
            if not trees.is_left_by_a_tool(path := self.root / name)
        ]

    def commit(self, spec: str) -> str | None:
        """None for the working tree."""
        name = spec.removeprefix(PREFIX)
        if not name:
            raise InputError(
                "git: needs a revision, as in git:main, or git:. for the working tree."
            )
        return None if name == WORKING_TREE else git.commit_of(self.root, name)

    def environment(self, spec: str, base: Environment, tree: Path) -> Environment:
        """Fills the empty folder `tree`."""
        if commit := self.commit(spec):
            git.write_commit(self.root, commit, tree)
        else:
            trees.copy_files(self.root, trees.project_files(self.root, self._outputs), tree)
        lent = [
            name
            for path, names in self._benchmarks.items()
            for name in lend_benchmark(path, tree / path.relative_to(self.root), names)
        ]
        if lent:
            self._notify(f"{spec} lacks {', '.join(lent)}, and gets that from the working tree.")
        contents = trees.contents_of(tree, trees.project_files(tree))
        self._link_ignored(tree, spec)
        revision = Revision(self.root, tree, self._import_roots(tree))
        return replace(base, label=readable(spec), revision=revision, contents=contents)

    def _link_ignored(self, tree: Path, spec: str) -> None:
        """Data and generated code are in no revision, so all share those of the working tree."""
        code = []
        for path in self._ignored:
            place = tree / path.relative_to(self.root)
            is_free = not place.exists() and not place.is_symlink() and place.parent.is_dir()
            if is_free and place.parent.resolve().is_relative_to(tree):
                place.symlink_to(path)
                code += [path.name] * (path.suffix in BUILT_CODE)
        if code:
            self._notify(
                f"git ignores {', '.join(code[:3])}, so {spec} uses the working tree's, and a "
                "change in them is not compared. `--with .` builds each revision."
            )

    def _import_roots(self, tree: Path) -> tuple[Path, ...]:
        above = [f for folder in self._folders for f in (folder, *folder.parents)]
        projects = [f for f in above if any((f / name).exists() for name in PROJECT_FILES)]
        roots = [
            tree / project.relative_to(self.root) / name
            for project in dict.fromkeys([*projects, self.root])
            if project.is_relative_to(self.root)
            for name in SOURCE_FOLDERS
        ]
        return tuple(r for r in roots if r.is_dir() and not (r / "__init__.py").exists())
