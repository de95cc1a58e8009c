"""Serves asv's benchmarks from the engine.

asv starts a process for each benchmark, parameter combination and round. The first of them to want
a new sample of a case runs one round of all its arms, and of other cases that are due one; the
others read that round from the record.
"""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from tfspeedup import paths
from tfspeedup.catalogue import short_hash
from tfspeedup.engine.cases import CaseSpec, select_cases
from tfspeedup.engine.installs import resolve_install
from tfspeedup.engine.machine import this_machine, why_no_gpu
from tfspeedup.engine.measurement import Measurement
from tfspeedup.engine.rounds import run_round
from tfspeedup.engine.session import Session, Settings, open_session
from tfspeedup.records import Arm, Record
from tfspeedup.stats.estimates import sample_value
from tfspeedup.store import RunFolder

RUN_VARIABLE = "TFSPEEDUP_ASV_RUN"
SCRATCH_VARIABLE = "TFSPEEDUP_ASV_SCRATCH"
RESULTS_VARIABLE = "TFSPEEDUP_ASV_RESULTS"
# So that even `asv run --quick` leaves a record that has intervals.
FIRST_ROUNDS = 2
# These share an import of TensorFlow, which outlasts a small case, and one benchmark's timeout.
CASES_PER_ROUND = 8


class NotApplicable(Exception):
    """asv should skip this combination."""


class AsvArm:
    def __init__(self, case: CaseSpec, form: str | None, mode: str, device: str) -> None:
        if device == "gpu" and (reason := why_no_gpu()):
            raise NotApplicable(reason)
        if mode not in case.modes_by_form[form]:
            raise NotApplicable(f"the form {form} is not measured in this mode")
        self._case, self._form, self._mode, self._device = case, form, mode, device
        self._release = os.environ.get("ASV_COMMIT")
        results = Path(os.environ.get(RESULTS_VARIABLE) or paths.default_results())
        self._folder = RunFolder(results, this_machine().name, os.environ[RUN_VARIABLE])

    def new_samples(self, metric: str) -> dict[str, object]:
        """The samples that this benchmark has not had yet, in the form that asv expects."""
        if metric == "trace_s" and self._mode == "eager":
            raise NotApplicable("eager mode does not trace")
        reader = short_hash(f"{self._record_name(self._case)} {self._form} {self._mode} {metric}")
        bookmark = Path(os.environ[SCRATCH_VARIABLE]) / reader
        already_read = int(bookmark.read_text()) if bookmark.exists() else 0
        record = self._record(rounds=max(FIRST_ROUNDS, already_read + 1))
        bookmark.write_text(str(record.rounds))
        fresh = [sample for sample in self._arm(record).samples if sample.round >= already_read]
        values = [value for sample in fresh if (value := sample_value(sample, metric))]
        if not values:
            raise NotApplicable("its first call does not trace")
        return {"samples": values, "number": 1}

    def trace_count(self) -> int:
        counts = self._arm(self._record(FIRST_ROUNDS)).counts
        assert counts
        return counts.traces

    def _arm(self, record: Record) -> Arm:
        arm = record.arm(record.installs[0].label, self._form, self._mode)
        assert arm
        if arm.status in ("skipped", "unsupported"):
            raise NotApplicable(f"{arm.status}: {arm.reason}")
        if arm.status != "ok":
            raise RuntimeError(f"{arm.status}: {arm.reason}")
        return arm

    def _record_name(self, case: CaseSpec) -> str:
        return f"{case.title} {self._device} {self._release}"

    def _record(self, rounds: int) -> Record:
        record = self._folder.load(self._record_name(self._case))
        if record and record.rounds >= rounds:
            return record
        installs = [resolve_install(self._release, self._device, print)]
        with open_session(Settings(device=self._device), print) as session:
            if record:
                own = Measurement(session, self._case, record)
            else:
                own = Measurement.new(session, self._case, self._folder.run, "asv")
                own.try_all_arms(installs)
            due = [own, *itertools.islice(self._others_due(session, rounds), CASES_PER_ROUND - 1)]
            while work := [(m, m.record.arms) for m in due if m.record.rounds < rounds]:
                run_round(session, installs, work, self._save)
        return own.record

    def _others_due(self, session: Session, rounds: int) -> Iterator[Measurement]:
        """A benchmark cannot see what `-b` chose, but the chosen cases have records by now."""
        for case in select_cases([], sweep=True):
            record = self._folder.load(self._record_name(case))
            if record and record.rounds < rounds and case.title != self._case.title:
                yield Measurement(session, case, record)

    def _save(self, measurement: Measurement) -> None:
        self._folder.save(self._record_name(measurement.case), measurement.record)
