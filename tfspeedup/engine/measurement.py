"""A subject, the environments that it runs in, and the record that is being made of it."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from tfspeedup.engine.session import Session
from tfspeedup.environments.environment import Environment
from tfspeedup.environments.machine import core_count, this_machine, thread_layout
from tfspeedup.records.experiments import Placement
from tfspeedup.records.record import Arm, Command, Record
from tfspeedup.subjects.subject import Subject

MOST_SIDE_BY_SIDE = 6


@dataclass(eq=False)
class Measurement:
    session: Session
    subject: Subject
    environments: Sequence[Environment]
    record: Record
    placement: Placement | None = None
    """Only `check` has one, since only it advises an edit."""

    @classmethod
    def new(
        cls,
        session: Session,
        subject: Subject,
        environments: Sequence[Environment],
        run: str,
        command: Command,
    ) -> Self:
        record = Record(
            format=1,
            run=run,
            command=command,
            measured_at=datetime.datetime.now(datetime.UTC),
            machine=this_machine(),
            workload=subject.workload,
            origin=subject.origin,
            family=subject.family,
            question=subject.question,
            version=subject.version,
            params=subject.params,
            is_model=subject.is_model,
            baseline=subject.baseline,
            device=session.settings.device,
            layout=thread_layout(session.settings.pinned and not subject.parallel),
            installs=[],
            arms=[],
            rounds=0,
        )
        return cls(session, subject, environments, record)

    @property
    def crowd(self) -> int:
        """How many of its workers may do untimed work at once.

        One more than the cores keeps them busy. A user's code may take a port or download a file,
        and a card's memory is scarce, so those workers go one at a time.
        """
        cores = core_count()
        is_safe = self.subject.is_built_in and self.session.settings.device != "gpu"
        return min(cores + 1, MOST_SIDE_BY_SIDE) if is_safe and cores > 1 else 1

    def environment_of(self, arm: Arm) -> Environment:
        return next(e for e in self.environments if e.label == arm.install)

    def add_arm(self, environment: Environment, form: str | None, mode: str) -> Arm:
        if environment.label not in (install.label for install in self.record.installs):
            self.record.installs.append(self.session.launchers([environment])[0].info)
        self.record.arms.append(Arm(install=environment.label, form=form, mode=mode))
        return self.record.arms[-1]
