"""Serves asv's benchmarks from the engine.

asv starts a process for each benchmark, parameter combination and round. The first of them to want
a new sample of a case runs one round of all its arms, and of other cases that are due one; the
others read that round from the record.
"""

import contextlib
import itertools
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tfspeedup import paths
from tfspeedup.asv.naming import CONFIG_VARIABLE
from tfspeedup.engine.instructions.counting import count_instructions, never_counted
from tfspeedup.engine.measurement import Measurement
from tfspeedup.engine.progress import Progress
from tfspeedup.engine.session import (
    IN_PLACE_VARIABLE,
    NETWORK_VARIABLE,
    QUICK_TURNS_BUDGET_S,
    TURNS_BUDGET_S,
    Session,
    Settings,
    open_session,
)
from tfspeedup.engine.timing.scheduler import time_rounds, until_round
from tfspeedup.engine.worker import Worker
from tfspeedup.environments.configs import configured, parse_config
from tfspeedup.environments.environment import Environment
from tfspeedup.environments.machine import this_machine, why_no_gpu
from tfspeedup.environments.specs import resolve_environment
from tfspeedup.files import short_hash
from tfspeedup.records.configs import config_text
from tfspeedup.records.record import Arm, Record
from tfspeedup.records.store import RunFolder
from tfspeedup.stats.estimates import sample_value
from tfspeedup.stats.instructions import instructions_of
from tfspeedup.subjects.subject import Subject
from tfspeedup.vetting.arms import vet_arms

RUN_VARIABLE = "TFSPEEDUP_ASV_RUN"
SCRATCH_VARIABLE = "TFSPEEDUP_ASV_SCRATCH"
RESULTS_VARIABLE = "TFSPEEDUP_ASV_RESULTS"
COMPARING_VARIABLE = "TFSPEEDUP_ASV_COMPARING"
# So that even `asv run --quick` leaves a record that has intervals.
FIRST_ROUNDS = 2
# These share an import of TensorFlow, which outlasts a small case, and one benchmark's timeout.
CASES_PER_ROUND = 8


class Schedule(NamedTuple):
    asv_rounds: int
    samples_per_round: int
    turns_budget_s: float


def schedule() -> Schedule:
    """Choose the rounds and samples for the asv command that is running.

    asv's test is unpaired. To see through the machine's drift, `asv continuous` must go from
    release to release often. Other commands measure one at a time, and need only the 7 samples
    from which that test can pass.
    """
    if os.environ.get(COMPARING_VARIABLE):
        return Schedule(15, 1, TURNS_BUDGET_S)
    return Schedule(4, FIRST_ROUNDS, QUICK_TURNS_BUDGET_S)


class NotApplicable(Exception):
    """Makes asv skip this combination."""


class SampleReader:
    """One benchmark's view of one arm. `others` are the subjects that may share its rounds."""

    def __init__(
        self,
        subject: Subject,
        form: str | None,
        mode: str,
        device: str,
        others: Sequence[Subject],
        extras: Sequence[str],
    ) -> None:
        if device == "gpu" and (reason := why_no_gpu()):
            raise NotApplicable(reason)
        if mode not in subject.modes_by_form[form]:
            raise NotApplicable(f"the form {form} is not measured in this mode")
        self._subject, self._form, self._mode, self._device = subject, form, mode, device
        self._others, self._extras = others, extras
        self._release = os.environ.get("ASV_COMMIT")
        self._config = parse_config(os.environ.get(CONFIG_VARIABLE) or None)
        results = Path(os.environ.get(RESULTS_VARIABLE) or paths.default_results())
        self._folder = RunFolder(results, this_machine().name, os.environ[RUN_VARIABLE])

    def new_samples(self, metric: str) -> dict[str, object]:
        """The samples that this benchmark has not had yet, in the form that asv expects."""
        if metric == "trace_s" and self._mode == "eager":
            raise NotApplicable("eager mode does not trace")
        reader = short_hash(
            f"{self._record_name(self._subject)} {self._form} {self._mode} {metric}"
        )
        bookmark = Path(os.environ[SCRATCH_VARIABLE]) / reader
        already_read = int(bookmark.read_text()) if bookmark.exists() else 0
        record = self._record(rounds=max(FIRST_ROUNDS, already_read + schedule().samples_per_round))
        bookmark.write_text(str(record.rounds))
        fresh = [sample for sample in self._arm(record).samples if sample.round >= already_read]
        values = [value for sample in fresh if (value := sample_value(sample, metric))]
        if not values:
            raise NotApplicable("its first call does not trace")
        return {"samples": values, "number": 1}

    def count(self, name: str) -> int:
        found: int | None = getattr(self._arm(self._record(FIRST_ROUNDS)).counts, name)
        if found is None:
            raise NotApplicable("ops are counted only in eager mode")
        return found

    def instructions(self, metric: str) -> int:
        """Return the arm's count. The first benchmark that asks counts all arms of the case."""
        if self._device == "gpu":
            raise NotApplicable("a GPU's instructions cannot be counted")
        record = self._record(FIRST_ROUNDS)
        arm = self._arm(record)
        if never_counted(record):
            with self._session() as (session, environments):
                measurement = Measurement(session, self._subject, environments, record)
                count_instructions([measurement], never_counted, Progress(), self._save)
        if (count := instructions_of(arm, metric)) is None:
            raise RuntimeError(arm.why_uncounted)
        return count

    def write_profile(self, path: str, first_call: bool) -> None:
        """Profiles the workload's own calls. asv would profile this process, which only waits."""
        record = self._record(FIRST_ROUNDS)
        with contextlib.suppress(NotApplicable), self._session() as (session, environments):
            measurement = Measurement(session, self._subject, environments, record)
            with contextlib.closing(Worker(measurement, self._arm(record))) as worker:
                worker.load()
                written = session.scratch / "profile"  # the sandbox would discard any other file
                worker.ask("profile", path=str(written), first_call=first_call)
                shutil.copyfile(written, path)

    def _arm(self, record: Record) -> Arm:
        arm = record.arm(record.installs[0].label, self._form, self._mode)
        assert arm
        if arm.status in ("skipped", "unsupported"):
            raise NotApplicable(f"{arm.status}: {arm.reason}")
        if arm.status != "ok":
            raise RuntimeError(f"{arm.status}: {arm.reason}")
        return arm

    def _record_name(self, subject: Subject) -> str:
        own = f" {subject.origin} {self._extras}" if subject.origin or self._extras else ""
        own += f" {config_text(self._config)}" if self._config else ""
        return f"{subject.title} {self._device} {self._release}{own}"

    @contextlib.contextmanager
    def _session(self) -> Iterator[tuple[Session, list[Environment]]]:
        with contextlib.chdir(os.environ.get("ASV_CONF_DIR", ".")):
            release = resolve_environment(self._release, self._device, print, self._extras)
            environments = [configured(release, self._config, print)]
        budget = schedule().turns_budget_s
        settings = Settings(
            self._device,
            turns_budget_s=budget,
            rounds_per_parent=FIRST_ROUNDS,
            in_place=os.environ.get(IN_PLACE_VARIABLE) == "1",
            network=os.environ.get(NETWORK_VARIABLE) == "1",
        )
        with open_session(settings, print) as session:
            yield session, environments

    def _record(self, rounds: int) -> Record:
        record = self._folder.load(self._record_name(self._subject))
        if record and record.rounds >= rounds:
            return record
        with self._session() as (session, environments):
            if record:
                own = Measurement(session, self._subject, environments, record)
            else:
                own = Measurement.new(session, self._subject, environments, self._folder.run, "asv")
                vet_arms(own)
            due = [own, *itertools.islice(self._others_due(own, rounds), CASES_PER_ROUND - 1)]
            time_rounds(due, until_round(rounds), Progress(), on_measured=self._save)
        return own.record

    def _others_due(self, own: Measurement, rounds: int) -> Iterator[Measurement]:
        """Yield the cases that lack a round. Those that `-b` chose have records by now."""
        for subject in self._others:
            record = self._folder.load(self._record_name(subject))
            if record and record.rounds < rounds and subject.title != self._subject.title:
                yield Measurement(own.session, subject, own.environments, record)

    def _save(self, measurement: Measurement) -> None:
        self._folder.save(self._record_name(measurement.subject), measurement.record)
