"""Chooses, from all stored records, the one that speaks for each case under each release."""

import enum
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

from tfspeedup.files import slug
from tfspeedup.records.record import (
    FULL_ROUNDS,
    Arm,
    InstallInfo,
    Record,
    case_title,
    distinct_names,
)
from tfspeedup.stats.answers import Answer, answer_for
from tfspeedup.subjects.catalogue import Workload

SubjectKey = tuple[str | None, str]
"""A subject's origin, which is None for a built-in one, and its name."""


class Standing(enum.IntEnum):
    """How well an environment speaks for its release of TensorFlow."""

    CUSTOM_BUILD = 0
    AMONG_OTHER_PACKAGES = 1
    """TensorFlow is as it was published, but the packages beside it are not the listed ones."""
    LISTED = 2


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
    """Whether it measured an older version of the workload."""
    name: str
    """The workload's name, after that of its folder if another workload shares it."""
    release: str
    """The version that it is filed under. A custom build never has a release's bare version."""
    machine: str
    """The machine's name, with a suffix if other hardware shares it."""

    @property
    def arms(self) -> list[Arm]:
        return [arm for arm in self.record.arms if arm.install == self.install.label]

    @cached_property
    def answer(self) -> Answer:
        return answer_for(self.record, self.install.label)

    @property
    def title(self) -> str:
        return case_title(self.name, self.record.params)

    @property
    def key(self) -> Key:
        record = self.record
        params = tuple(record.params.items())
        return Key(self.machine, record.device, self.name, params, self.release)

    @property
    def standing(self) -> Standing:
        if self.install.is_configured:
            return Standing.CUSTOM_BUILD
        if self.install.is_listed:
            return Standing.LISTED
        if self.install.published or self.release == self.install.release:
            return Standing.AMONG_OTHER_PACKAGES
        return Standing.CUSTOM_BUILD


def release_order(release: str) -> tuple[Version, str]:
    try:
        return Version(release.partition("+")[0]), release
    except InvalidVersion:
        return Version("0"), release


def bare_name(record: Record) -> str:
    """The name without its folder, which is added when two subjects of one run share a name."""
    return record.workload.rpartition("/")[2] if record.origin else record.workload


def without_inputs(name: str) -> tuple[str, str | None]:
    """Splits `NAME[INPUTS]` into a function's name and its --inputs."""
    found = re.fullmatch(r"(.*)\[([^:]*)\]", name)
    return (found[1], found[2]) if found else (name, None)


def subject_of(record: Record) -> SubjectKey:
    return record.origin, bare_name(record)


def is_usable(record: Record) -> bool:
    return record.command in ("run", "asv") and record.rounds > 1


def card_of(record: Record) -> str | None:
    """The model of the GPU that a record was measured on."""
    cards = (card for install in record.installs for card in install.gpus)
    return next(cards, None) if record.device == "gpu" else None


def _machine_names(records: Sequence[Record]) -> Callable[[Record], str]:
    """Gives each record a machine's name that no other hardware among these records has."""
    fingerprints: dict[str, set[str]] = defaultdict(set)
    cards: dict[tuple[str, str], set[str]] = defaultdict(set)
    for record in records:
        name, fingerprint = record.machine.name, record.machine.fingerprint
        fingerprints[name].add(fingerprint)
        if card := card_of(record):
            cards[name, fingerprint].add(card)

    def machine_of(record: Record) -> str:
        name, fingerprint = record.machine.name, record.machine.fingerprint
        words = [name, fingerprint] if len(fingerprints[name]) > 1 else [name]
        if (card := card_of(record)) and len(cards[name, fingerprint]) > 1:
            words.append(slug(card))
        return "-".join(words)

    return machine_of


def ranked_results(records: Iterable[Record], known: Iterable[Workload]) -> list[Result]:
    """Every usable result, the most trusted last. Give it published records or a user's, not both.

    If a subject's source is not `known`, its current version is the one that `run` measured last.
    """
    usable = sorted(filter(is_usable, records), key=lambda record: record.measured_at)
    by_command = sorted(usable, key=lambda record: record.command == "run")
    current = {subject_of(record): record.version for record in by_command}
    names = distinct_names(current)
    current |= {(workload.origin, workload.name): workload.version for workload in known}
    machine_of = _machine_names(usable)
    listed = {(machine_of(r), i.release) for r in usable for i in r.installs if i.is_listed}

    def is_current(record: Record) -> bool:
        return record.version == current[subject_of(record)]

    def release_of(record: Record, install: InstallInfo) -> str:
        """The version to file under. An early record's install keeps its own, if that is free."""
        is_alone = [other.release for other in record.installs].count(install.release) == 1
        is_free = is_alone and (machine_of(record), install.release) not in listed
        is_early = install.build is None and not install.is_configured
        return install.release if is_early and is_free else install.identity

    # The sort is stable, so the newest of equal rank comes last.
    usable.sort(
        key=lambda r: (
            is_current(r),
            not any(install.is_configured for install in r.installs),
            r.rounds >= FULL_ROUNDS,
            not r.layout.pinned,
        )
    )
    return [
        Result(r, i, not is_current(r), names[subject_of(r)], release_of(r, i), machine_of(r))
        for r in usable
        for i in r.installs
    ]
