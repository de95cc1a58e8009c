"""`tfspeedup run`: trials, then rounds over all cases. Saves as it goes, and resumes."""

from collections.abc import Sequence
from pathlib import Path

from tfspeedup.catalogue import short_hash
from tfspeedup.engine.cases import CaseSpec
from tfspeedup.engine.installs import Install
from tfspeedup.engine.machine import this_machine
from tfspeedup.engine.measurement import Command, Measurement
from tfspeedup.engine.progress import Progress
from tfspeedup.engine.rounds import Work, run_round
from tfspeedup.engine.session import Session, Settings, open_session
from tfspeedup.records import Record
from tfspeedup.store import RunFolder

QUICK_ROUNDS = 3


class Run:
    """The measurements of one command, kept in one folder."""

    def __init__(
        self,
        session: Session,
        cases: Sequence[CaseSpec],
        installs: Sequence[Install],
        results: Path,
        purpose: tuple[Command, object],
        progress: Progress,
    ) -> None:
        """An interrupted run is resumed if its cases, installs, settings and purpose are these."""
        self._session, self._cases, self._installs = session, cases, installs
        self._command, self._progress = purpose[0], progress
        measured = [(case.title, case.version, case.modes_by_form) for case in cases]
        plan = short_hash(repr((measured, installs, session.settings, purpose)))
        self._folder = RunFolder.resume_or_start(results, this_machine().name, plan)
        self.measurements: list[Measurement] = []

    @property
    def records(self) -> list[Record]:
        return [measurement.record for measurement in self.measurements]

    def try_arms(self, rounds_ahead: int) -> None:
        stored = [self._folder.load(case.title) for case in self._cases]
        if any(stored):
            self._progress.notify("Resuming an interrupted run: only what is missing is measured.")
        for case, record in zip(self._cases, stored, strict=True):
            arms = sum(map(len, case.modes_by_form.values())) * len(self._installs)
            self._progress.plan(arms * max(0, rounds_ahead - (record.rounds if record else -1)))
        for case, record in zip(self._cases, stored, strict=True):
            if record:
                self.measurements.append(Measurement(self._session, case, record))
                continue
            self._progress.begin(f"Checking {case.title}")
            measurement = Measurement.new(self._session, case, self._folder.run, self._command)
            measurement.try_all_arms(self._installs)
            self.measurements.append(measurement)
            self.save(measurement)
            self._progress.advance(len(measurement.record.arms))

    def reach(self, rounds: int) -> None:
        while behind := [m for m in self.measurements if m.record.rounds < rounds]:
            done = min(measurement.record.rounds for measurement in behind)
            work = [(m, m.record.arms) for m in behind if m.record.rounds == done]
            self.round(work, f"Round {done + 1} of {rounds}")

    def round(self, work: Work, activity: str) -> None:
        steps = {measurement: len(arms) for measurement, arms in work}

        def on_measured(measurement: Measurement) -> None:
            self.save(measurement)
            self._progress.advance(steps[measurement])

        self._progress.begin(activity)
        run_round(self._session, self._installs, work, on_measured)
        # Workers forked from one parent share a bias of a few percent, so each round has its own.
        self._session.close_launchers()

    def save(self, measurement: Measurement) -> None:
        self._folder.save(measurement.case.title, measurement.record)

    def finish(self) -> None:
        self._folder.finish()


def run_cases(
    cases: Sequence[CaseSpec],
    installs: Sequence[Install],
    settings: Settings,
    rounds: int,
    results: Path,
    progress: Progress,
) -> list[Record]:
    with open_session(settings, progress.notify) as session:
        run = Run(session, cases, installs, results, ("run", rounds), progress)
        run.try_arms(rounds)
        run.reach(rounds)
        run.finish()
    return run.records
