"""Presents TensorFlow's releases to asv as its commits. asv.conf.json loads this module."""

import atexit
import contextlib
import datetime
import functools
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from asv import util
from asv.commands import asv_profiling
from asv.commands.asv_profiling import Profile
from asv.commands.continuous import Continuous
from asv.commands.run import Run
from asv.console import log
from asv.environment import Environment
from asv.repo import NoSuchNameError, Repo
from asv.runner import run_benchmarks

from tfspeedup.asv.machine_hooks import install_machine_hooks
from tfspeedup.asv.naming import CONFIG_VARIABLE, ENVIRONMENT_TYPE
from tfspeedup.asv.samples import (
    COMPARING_VARIABLE,
    RESULTS_VARIABLE,
    RUN_VARIABLE,
    SCRATCH_VARIABLE,
)
from tfspeedup.environments.configs import parse_config
from tfspeedup.environments.releases import find_release, listed_releases, matching_release
from tfspeedup.environments.specs import resolve_environment
from tfspeedup.errors import TfspeedupError
from tfspeedup.records.configs import config_text
from tfspeedup.records.store import new_run_id
from tfspeedup.scratch import scratch_folder

BRANCH = "releases"


class ReleaseHistory(Repo):
    dvcs = "tensorflow-releases"
    _default_branch = BRANCH

    def __init__(self, url: str, mirror_path: str) -> None:
        try:
            self._dates = {release.version: release.date for release in listed_releases()}
        except TfspeedupError as error:
            raise util.UserError(str(error)) from error
        self._versions = list(self._dates)

    @classmethod
    def url_match(cls, url: str) -> bool:
        return False

    def pull(self) -> None:
        """Do nothing, since releases.json is the whole history."""

    def get_hash_from_name(self, name: str | None) -> str:
        if name in (None, "HEAD", "latest", BRANCH):
            return self._versions[-1]
        if release := matching_release(str(name)):
            return release.version
        raise UnknownRelease(f"{name} (releases.json lists {', '.join(self._versions)})")

    def get_hash_from_parent(self, name: str) -> str:
        index = self._index(name)
        if index == 0:
            raise UnknownRelease(f"before {name}")
        return self._versions[index - 1]

    def get_hashes_from_range(self, range_spec: str) -> list[str]:
        """List a range as git does, newest first: `A..B` leaves out A. `A` and `A^!` mean A."""
        first, dots, last = range_spec.removesuffix("^!").partition("..")
        if not dots:
            return [self.get_hash_from_name(first)]
        start = self._index(first) + 1 if first else 0
        return self._versions[start : self._index(last or None) + 1][::-1]

    def get_range_spec(self, commit_a: str, commit_b: str) -> str:
        return f"{commit_a}..{commit_b}"

    def get_new_range_spec(self, latest_result: str, branch: str | None = None) -> str:
        return f"{latest_result}.."

    def get_branch_commits(self, branch: str | None) -> list[str]:
        return self._versions[::-1]

    def get_revisions(self, commits: set[str]) -> dict[str, int]:
        return {version: i for i, version in enumerate(self._versions) if version in commits}

    def get_date(self, version: str) -> int:
        midnight = datetime.datetime.combine(self._dates[version], datetime.time(), datetime.UTC)
        return util.datetime_to_js_timestamp(midnight)

    def get_date_from_name(self, name: str) -> int:
        return self.get_date(self.get_hash_from_name(name))

    def get_name_from_hash(self, commit: str) -> None:
        """Return None, since a version needs no other name."""

    def get_tags(self) -> dict[str, str]:
        return {version: version for version in self._versions}

    def _index(self, name: str | None) -> int:
        return self._versions.index(self.get_hash_from_name(name))


class UnknownRelease(NoSuchNameError, util.UserError):
    """An unknown name. Some asv commands catch NoSuchNameError, and all print a UserError."""

    def __str__(self) -> str:
        return f"Unknown release {self.args[0]}"


class CachedRelease(Environment):
    """asv's environment: tfspeedup's own Python, which starts workers in a release's cached one."""

    tool_name = ENVIRONMENT_TYPE
    matches_python_fallback = False
    is_dry_run = False

    def __init__(self, conf: Any, python: str, requirements: Any, tagged_env_vars: Any) -> None:
        self._requirements: dict[str, str] = {}
        self._release: str | None = None
        # A configuration from the shell must enter the results' names, as one from the matrix does.
        others = {key: value for key, value in tagged_env_vars.items() if key[1] != CONFIG_VARIABLE}
        given = [value for key, value in tagged_env_vars.items() if key not in others]
        try:
            config = parse_config(next(iter(given), os.environ.get(CONFIG_VARIABLE) or None))
        except TfspeedupError as error:
            raise util.UserError(str(error)) from error
        self._config = config_text(config)
        own = {("nobuild", CONFIG_VARIABLE): self._config} if config else {}
        super().__init__(conf, python, {}, others | own)
        self._results = Path(conf.results_dir).resolve().parent

    @property
    def installed_commit_hash(self) -> str | None:
        return self._release

    def create(self) -> None:
        """Do nothing, since no release has been chosen yet."""

    def install_project(self, conf: Any, repo: Repo, commit_hash: str) -> None:
        try:
            resolve_environment(find_release(commit_hash).version, "cpu", log.warning)
        except TfspeedupError as error:
            raise util.UserError(str(error)) from error
        self._release = commit_hash
        self._set_commit_hash(commit_hash)

    def run(self, args: list[str], **kwargs: Any) -> Any:
        environment = {**kwargs.pop("env", os.environ), **self._global_env_vars}
        environment[CONFIG_VARIABLE] = self._config
        environment[SCRATCH_VARIABLE] = str(_scratch())
        environment[RESULTS_VARIABLE] = str(_scratch() if self.is_dry_run else self._results)
        return util.check_output([sys.executable, *args], env=environment, **kwargs)


@functools.cache
def _scratch() -> Path:
    """A folder that lasts until asv exits. If a signal ends asv, the next command removes it."""
    held = contextlib.ExitStack()
    atexit.register(held.close)
    return held.enter_context(scratch_folder())


def _noting_dry_runs(run: Callable[..., Any]) -> Any:
    def noting(cls: Any, *arguments: Any, **options: Any) -> Any:
        CachedRelease.is_dry_run = options.get("dry_run", False)
        return run(*arguments, **options)

    return classmethod(noting)


def _noting_comparisons(run: Callable[..., Any]) -> Any:
    def noting(cls: Any, *arguments: Any, **options: Any) -> Any:
        os.environ[COMPARING_VARIABLE] = "1"
        return run(*arguments, **options)

    return classmethod(noting)


def _profiling_in_workers(run: Callable[..., Any]) -> Any:
    def profiling(cls: Any, conf: Any, benchmark: str | None, **options: Any) -> Any:
        # Workers write the profile, so asv need not find an environment with its own Python.
        util.env_py_is_sys_version = lambda python: True
        CachedRelease.is_dry_run = True
        # Each round would write the same profile again.
        asv_profiling.run_benchmarks = functools.partial(run_benchmarks, extra_params={"rounds": 1})
        # asv matches the whole name, which for these benchmarks ends in their parameters.
        whole = benchmark if not benchmark or "(" in benchmark else rf"{benchmark}(\(.*)?"
        return run(conf, whole, **options)

    return classmethod(profiling)


def setup() -> None:
    """Hook into asv, which calls this once per command. Its benchmarks inherit the variables."""
    os.environ[RUN_VARIABLE] = new_run_id()
    Run.run = _noting_dry_runs(Run.run)
    Continuous.run = _noting_comparisons(Continuous.run)
    Profile.run = _profiling_in_workers(Profile.run)
    install_machine_hooks()
