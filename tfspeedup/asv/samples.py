"""Serves asv's benchmarks from the engine.

asv starts a process for each benchmark, parameter combination and round. The first of them to want
a new sample of a case runs one round of all its arms; the others read that round from the record.
"""

import os
from pathlib import Path

from tfspeedup import paths
from tfspeedup.catalogue import short_hash
from tfspeedup.engine.cases import CaseSpec
from tfspeedup.engine.installs import resolve_install
from tfspeedup.engine.machine import this_machine, why_no_gpu
from tfspeedup.engine.measurement import Measurement
from tfspeedup.engine.rounds import run_round
from tfspeedup.engine.session import Settings, open_session
from tfspeedup.records import Arm, Record
from tfspeedup.stats.estimates import sample_value
from tfspeedup.store import RunFolder

RUN_VARIABLE = "TFSPEEDUP_ASV_RUN"
SCRATCH_VARIABLE = "TFSPEEDUP_ASV_SCRATCH"
RESULTS_VARIABLE = "TFSPEEDUP_ASV_RESULTS"
# So that even `asv run --quick` leaves a record that has intervals.
FIRST_ROUNDS = 2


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
        self._record_name = f"{case.title} {device} {self._release}"

    def new_samples(self, metric: str) -> dict[str, object]:
        """The samples that this benchmark has not had yet, in the form that asv expects."""
        if metric == "trace_s" and self._mode == "eager":
            raise NotApplicable("eager mode does not trace")
        reader = short_hash(f"{self._record_name} {self._form} {self._mode} {metric}")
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

    def _record(self, rounds: int) -> Record:
        record = self._folder.load(self._record_name)
        if record and record.rounds >= rounds:
            return record
        installs = [resolve_install(self._release, self._device, print)]
        with open_session(Settings(device=self._device), print) as session:
            if record:
                measurement = Measurement(session, self._case, record)
            else:
                measurement = Measurement.new(session, self._case, self._folder.run, "asv")
                measurement.try_all_arms(installs)
            while measurement.record.rounds < rounds:
                run_round(session, installs, [(measurement, measurement.record.arms)])
        self._folder.save(self._record_name, measurement.record)
        return measurement.record
