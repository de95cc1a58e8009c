"""Chooses, from all stored records, the one that speaks for each case under each release."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

from tfspeedup.records import FULL_ROUNDS, Arm, InstallInfo, Record


class Key(NamedTuple):
    machine: str
    device: str
    workload: str
    params: tuple[tuple[str, int], ...]
    release: str


@dataclass(frozen=True)
class Result:
    """One install's part of a record."""

    record: Record
    install: InstallInfo
    outdated: bool
    """It measured an older version of the workload."""

    @property
    def arms(self) -> list[Arm]:
        return [arm for arm in self.record.arms if arm.install == self.install.label]


def release_order(release: str) -> Version:
    try:
        return Version(release)
    except InvalidVersion:
        return Version("0")


def best_results(records: Iterable[Record], versions: Mapping[str, str]) -> dict[Key, Result]:
    """`versions` holds the catalogue's. A user's function is at the version measured last."""
    usable = [
        record for record in records if record.command in ("run", "asv") and record.rounds > 1
    ]
    usable.sort(key=lambda record: record.measured_at)
    current = {record.workload: record.version for record in usable} | dict(versions)

    def rank(record: Record) -> tuple[bool, ...]:
        is_current = record.version == current[record.workload]
        return is_current, record.rounds >= FULL_ROUNDS, record.layout.pinned

    best = {}
    for record in sorted(usable, key=rank):  # stable, so the newest of equal rank comes last
        for install in record.installs:
            params = tuple(record.params.items())
            key = Key(record.machine.name, record.device, record.workload, params, install.release)
            best[key] = Result(record, install, record.version != current[record.workload])
    return best
