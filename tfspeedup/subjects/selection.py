"""Turns the TARGETs on a command line into the subjects to measure."""

import fnmatch
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tfspeedup.errors import InputError, did_you_mean
from tfspeedup.records import distinct_names
from tfspeedup.subjects.catalogue import Workload, workloads
from tfspeedup.subjects.functions import DEFAULT_INPUTS, function_subject
from tfspeedup.subjects.subject import Subject


def select_subjects(
    targets: Sequence[str], quick: bool = False, sweep: bool = False, inputs: str = DEFAULT_INPUTS
) -> list[Subject]:
    """With no target: the whole catalogue, or its headline workloads for a quick run."""
    if not targets:
        targets = [name for name, workload in workloads().items() if workload.quick or not quick]
    found: list[Subject] = []
    for target in targets:
        if ":" in target or target.endswith(".py"):
            found.append(function_subject(target, inputs))
        else:
            found += [
                workload.subject(params)
                for workload in _matching_workloads(target)
                for params in (workload.all_params if sweep else [workload.default_params])
            ]
    subjects = {subject.identity: subject for subject in found}.values()
    names = distinct_names((subject.origin, subject.workload) for subject in subjects)
    return [replace(s, workload=names[s.origin, s.workload]) for s in subjects]


def _matching_workloads(target: str) -> list[Workload]:
    known = workloads().values()
    matches = [w for w in known if w.family == target or fnmatch.fnmatchcase(w.name, target)]
    if not matches:
        names = {name for workload in known for name in (workload.name, workload.family)}
        raise InputError(
            f"No workload or family matches {target}.{did_you_mean(target, names)} "
            "`tfspeedup list` shows them all."
        )
    return matches


@dataclass(frozen=True)
class Shard:
    number: int = 1
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> "Shard":
        match = re.fullmatch(r"(\d+)/(\d+)", text)
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise InputError(f"--shard takes I/N with I from 1 to N, as in 2/4, not {text}.")
        return cls(int(match[1]), int(match[2]))

    def of(self, subjects: list[Subject]) -> list[Subject]:
        return subjects[self.number - 1 :: self.count]
