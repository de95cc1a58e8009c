"""A case and the record that is being made of it."""

import datetime
import functools
from collections.abc import Sequence
from typing import Literal

from tfspeedup.engine.cases import CaseSpec
from tfspeedup.engine.installs import Install
from tfspeedup.engine.machine import this_machine, thread_layout
from tfspeedup.engine.session import Session, in_groups
from tfspeedup.engine.trials import FIRST_PASS_CALLS, Evidence, Trials
from tfspeedup.engine.workers import RunningArm
from tfspeedup.records import Arm, Record

Command = Literal["run", "asv", "compare", "check"]


class Measurement:
    def __init__(self, session: Session, case: CaseSpec, record: Record) -> None:
        self.case = case
        self.record = record
        self.running = functools.partial(RunningArm, session, case, record.layout)
        self._session = session

    @classmethod
    def new(cls, session: Session, case: CaseSpec, run: str, command: Command) -> "Measurement":
        record = Record(
            format=1,
            run=run,
            command=command,
            measured_at=datetime.datetime.now(datetime.UTC),
            machine=this_machine(),
            workload=case.workload,
            family=case.family,
            question=case.question,
            version=case.version,
            params=case.params,
            device=session.settings.device,
            layout=thread_layout(session.settings.pinned and not case.parallel),
            installs=[],
            arms=[],
            rounds=0,
        )
        return cls(session, case, record)

    def try_all_arms(self, installs: Sequence[Install]) -> None:
        for group in in_groups(installs, self._session.max_installs):
            self._session.launchers(group)  # their imports overlap
            for install in group:
                trials = self.trials()
                for form, modes in self.case.modes_by_form.items():
                    for mode in sorted(modes, key=lambda mode: mode != "eager"):
                        self.try_arm(trials, install, form, mode)

    def trials(self, calls: int = FIRST_PASS_CALLS, diagnose: bool = False) -> Trials:
        return Trials(self.case, self.running, calls, diagnose)

    def try_arm(
        self, trials: Trials, install: Install, form: str | None, mode: str, skip: str | None = None
    ) -> Evidence:
        """`skip` is a reason to record the arm without running it."""
        (launcher,) = self._session.launchers([install])
        if launcher.info not in self.record.installs:
            self.record.installs.append(launcher.info)
        arm = Arm(install=install.label, form=form, mode=mode)
        self.record.arms.append(arm)
        if self.record.device == "gpu" and not self.case.gpu:
            skip = "this workload does no work on a GPU"
        if skip:
            arm.status, arm.reason = "skipped", skip
            return Evidence()
        return trials.judge(arm, launcher)
