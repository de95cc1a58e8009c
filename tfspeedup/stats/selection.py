"""Chooses, from all stored records, the one that speaks for each case under each release."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

from tfspeedup.records import FULL_ROUNDS, Arm, InstallInfo, Record, distinct_names


class Key(NamedTuple):
    machine: str
    device: str
    name: str
    params: tuple[tuple[str, int], ...]
    release: str


@dataclass(frozen=True)
class Result:
    """One environment's part of a record."""

    record: Record
    install: InstallInfo
    outdated: bool
    """It measured an older version of the workload."""
    name: str
    """The workload's, with its folder where another workload has the same."""
    release: str
    """What it is filed under. A custom build never has the bare version of a release."""

    @property
    def arms(self) -> list[Arm]:
        return [arm for arm in self.record.arms if arm.install == self.install.label]

    @property
    def key(self) -> Key:
        record = self.record
        params = tuple(record.params.items())
        return Key(record.machine.name, record.device, self.name, params, self.release)

    @property
    def standing(self) -> int:
        """2 for a listed release, 1 for a published TensorFlow among other packages, else 0."""
        if self.install.is_listed:
            return 2
        return int(self.install.published or self.release == self.install.release)


def release_order(release: str) -> tuple[Version, str]:
    try:
        return Version(release.partition("+")[0]), release
    except InvalidVersion:
        return Version("0"), release


def ranked_results(records: Iterable[Record], versions: Mapping[str, str]) -> list[Result]:
    """The most trusted last. `versions` holds the catalogue's.

    A user's subject is at the version that `run` measured last.
    """
    usable = [
        record for record in records if record.command in ("run", "asv") and record.rounds > 1
    ]
    usable.sort(key=lambda record: record.measured_at)
    by_command = sorted(usable, key=lambda record: record.command == "run")
    current = {(record.origin, record.workload): record.version for record in by_command}
    names = distinct_names(current)
    current |= {(None, name): version for name, version in versions.items()}
    listed = {(r.machine.name, i.release) for r in usable for i in r.installs if i.is_listed}

    def is_current(record: Record) -> bool:
        return record.version == current[record.origin, record.workload]

    def release_of(record: Record, install: InstallInfo) -> str:
        """Early records do not say what an install was. It keeps its version if that is free."""
        is_alone = [other.release for other in record.installs].count(install.release) == 1
        is_free = is_alone and (record.machine.name, install.release) not in listed
        return install.release if install.build is None and is_free else install.identity

    # The sort is stable, so the newest of equal rank comes last.
    usable.sort(key=lambda r: (is_current(r), r.rounds >= FULL_ROUNDS, r.layout.pinned))
    return [
        Result(r, install, not is_current(r), names[r.origin, r.workload], release_of(r, install))
        for r in usable
        for install in r.installs
    ]


def best_results(records: Iterable[Record], versions: Mapping[str, str]) -> dict[Key, Result]:
    return {result.key: result for result in ranked_results(records, versions)}
