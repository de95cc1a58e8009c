"""Turns the TARGETs on a command line into the subjects to measure."""

import fnmatch
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tfspeedup.errors import InputError, did_you_mean
from tfspeedup.modes import RIVAL_RUNTIMES, WORKLOAD_MODES
from tfspeedup.records.record import distinct_names
from tfspeedup.subjects.catalogue import Workload, workloads
from tfspeedup.subjects.functions import DEFAULT_INPUTS, function_subject, refuse_notebook
from tfspeedup.subjects.saved_models import (
    Batch,
    Shape,
    model_subjects,
    names_a_model,
    refuse_model_options,
)
from tfspeedup.subjects.subject import Subject
from tfspeedup.subjects.suites import required_suite, suite_workloads


def select_subjects(
    targets: Sequence[str],
    quick: bool = False,
    sweep: bool = False,
    inputs: str = DEFAULT_INPUTS,
    batch: Batch = None,
    shape: Shape = None,
) -> list[Subject]:
    """Find the targets' subjects. None means the catalogue, or in a quick run its headliners."""
    if not targets:
        targets = [name for name, workload in workloads().items() if workload.quick or not quick]
    if not any(map(names_a_model, targets)):
        refuse_model_options(inputs, batch, shape)
    found: list[Subject] = []
    for target in targets:
        if names_a_model(target):
            found += model_subjects(target, inputs, batch, shape)
        elif chosen := target_workloads(target):
            found += [
                workload.subject(params)
                for workload in chosen
                for params in (workload.all_params if sweep else [workload.default_params])
            ]
        else:
            found.append(function_subject(target, inputs))
    subjects = {subject.identity: subject for subject in found}.values()
    names = distinct_names((subject.origin, subject.workload) for subject in subjects)
    return [replace(s, workload=names[s.origin, s.workload]) for s in subjects]


def in_modes(subject: Subject, modes: Sequence[str]) -> Subject:
    """Leave out the other modes. The one that all others are compared with stays."""
    if unknown := set(modes) - {*WORKLOAD_MODES, *RIVAL_RUNTIMES}:
        name = min(unknown)
        raise InputError(f"There is no mode {name}.{did_you_mean(name, WORKLOAD_MODES)}")
    has_eager = any("eager" in some for some in subject.modes_by_form.values())
    wanted = {*modes, "eager" if has_eager else "graph"}
    kept = {f: tuple(m for m in some if m in wanted) for f, some in subject.modes_by_form.items()}
    return replace(subject, modes_by_form={form: some for form, some in kept.items() if some})


def subjects_to_check(target: str, inputs: str, batch: Batch, shape: Shape) -> list[Subject]:
    """A saved model at each batch size, or else one subject."""
    if names_a_model(target):
        return model_subjects(target, inputs, batch, shape)
    refuse_model_options(inputs, batch, shape)
    return [single_subject(target, inputs)]


def single_subject(target: str, inputs: str = DEFAULT_INPUTS) -> Subject:
    """A function, or one workload of the catalogue or of a suite, at its default size."""
    if target.endswith(".py"):
        return function_subject(target, inputs)  # which asks for a name
    subjects = select_subjects([target], inputs=inputs)
    if len(subjects) > 1:
        names = ", ".join(subject.workload for subject in subjects)
        raise InputError(f"{target} holds several workloads. Name one of {names}.")
    return subjects[0]


def target_workloads(target: str) -> list[Workload]:
    """Return the workloads that a target names, and none if it names a plain function."""
    refuse_notebook(target)
    path = Path(target).expanduser()
    if ":" in target.removeprefix(path.drive) and not path.exists():
        source, _, name = target.rpartition(":")
        file = Path(source).expanduser()
        is_suite = file.is_file() or (_is_a_path(source) and file.is_dir())
        suite = suite_workloads(file) if is_suite else {}
        return [w for w in suite.values() if fnmatch.fnmatchcase(w.name, name)]
    known = workloads().values()
    matches = [w for w in known if w.family == target or fnmatch.fnmatchcase(w.name, target)]
    if not matches and (target.endswith(".py") or _is_a_path(target) or (target and path.is_dir())):
        return list(required_suite(path).values())
    if not matches:
        names = {name for workload in known for name in (workload.name, workload.family)}
        raise InputError(
            f"No workload or family matches {target}.{did_you_mean(target, names)} "
            "`tfspeedup list` shows them all."
        )
    return matches


def _is_a_path(text: str) -> bool:
    return "/" in text or os.sep in text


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
