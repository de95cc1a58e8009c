"""Repeats a comparison with one package changed at a time, until each change follows one."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tfspeedup.advice.blame import suspects, worth_crossing
from tfspeedup.commands.trials import try_arms
from tfspeedup.engine.measurement import Measurement
from tfspeedup.engine.progress import Progress
from tfspeedup.engine.timing.scheduler import time_rounds
from tfspeedup.environments.crossing import NotCrossable, Side, companions, crossed
from tfspeedup.environments.environment import Environment
from tfspeedup.errors import InputError
from tfspeedup.records import Arm, Crossing, Explanation, Record
from tfspeedup.stats.changes import UNTIMED, Pair
from tfspeedup.stats.crossings import MOST_ROUNDS, Position, timed_position, untimed_position
from tfspeedup.stats.profiles.code import Differing

MAX_CROSSINGS = 6


@dataclass(eq=False)
class Question:
    """Which package is one change due to?"""

    pair: Pair
    explanation: Explanation

    @property
    def is_open(self) -> bool:
        return not any(crossing.follows for crossing in self.explanation.crossings)


class Crossings:
    def __init__(
        self,
        measurement: Measurement,
        differing: Differing,
        project: str | None,
        progress: Progress,
    ) -> None:
        """`project` names the user's repository, where revisions are compared."""
        self._measurement, self._differing, self._project = measurement, differing, project
        self._progress = progress
        self._old, self._new = (
            Side.of(environment, install.versions["python"])
            for environment, install in zip(
                measurement.environments, measurement.record.installs, strict=True
            )
        )

    def answer(self, questions: Sequence[Question]) -> None:
        explanations = [question.explanation for question in questions]
        listed = [
            name for install in self._measurement.record.installs for name in install.versions
        ]
        packages = worth_crossing(explanations, self._differing, listed)
        for package in packages[:MAX_CROSSINGS]:
            if asked := [question for question in questions if question.is_open]:
                self._cross(package, asked)
        tried = {*packages[:MAX_CROSSINGS], None}
        if rest := sorted(str(name) for name in self._differing if name not in tried):
            for question in filter(lambda question: question.is_open, questions):
                question.explanation.notes.append(
                    f"Also different, not crossed: {', '.join(rest)}."
                )

    def _cross(self, package: str | None, questions: list[Question]) -> None:
        self._progress.begin(
            f"Crossing {package or 'the code'} in {self._measurement.subject.title}"
        )
        # Moving a second suspect too would show nothing about either.
        fixed = {"tensorflow", *suspects([question.explanation for question in questions])}
        try:
            base, moved, environment = self._mix(package, fixed)
            answers = self._measure(environment, questions)
        except (NotCrossable, InputError) as error:
            base, moved, answers = None, [], dict.fromkeys(questions, str(error))
        versions = {n: self._differing[n] for n in [package, *moved] if n and n in self._differing}
        for question, answer in answers.items():
            crossing = Crossing(package=package, packages=versions)
            if isinstance(answer, str):
                crossing.reason = answer
            elif base:
                share = answer.value if base is self._old else 1 - answer.value
                crossing.base, crossing.share = base.environment.label, round(share, 2) + 0
                crossing.follows = share > 0.5 if answer.is_sure else None
            question.explanation.crossings.append(crossing)

    def _mix(
        self, package: str | None, fixed: set[str | None]
    ) -> tuple[Side, list[str], Environment]:
        """The old side with the new package, or the reverse if that moves less else."""
        old, new = self._old, self._new
        is_installed = package in old.packages or package in new.packages
        has_revision = old.environment.revision or new.environment.revision
        is_own = has_revision and (package == self._project or not is_installed)
        if not (is_own or is_installed):
            raise NotCrossable("It is no installed package.")
        ways, refusals = [], []
        for base, donor in ((old, new), (new, old)):
            try:
                moved = companions(base, donor, str(package), fixed) if is_installed else []
                ways.append((base, donor, moved))
            except NotCrossable as error:
                refusals.append(error)
        if not ways:
            raise refusals[0]
        base, donor, moved = min(ways, key=lambda way: len(way[2]))
        folder = Path(tempfile.mkdtemp(dir=self._measurement.session.scratch))
        environment = crossed(base, donor, moved, folder)
        revision = (donor if is_own else base).environment.revision
        label = f"{base.environment.label} with the other's {package or 'code'}"
        return base, moved, replace(environment, label=label, revision=revision)

    def _measure(
        self, mixed: Environment, questions: list[Question]
    ) -> dict[Question, Position | str]:
        """Text says why there is no position."""
        whole, pairs = self._measurement, [question.pair for question in questions]
        modes: dict[str | None, tuple[str, ...]] = {}
        for form, known in whole.subject.modes_by_form.items():
            asked = {pair.new.mode for pair in pairs if pair.new.form == form}
            if asked or not modes:  # the first form's eager mode is what all must agree with
                modes[form] = tuple(mode for mode in known if mode in {"eager", *asked})
        subject = replace(whole.subject, modes_by_form=modes)
        sides = [self._old.environment, mixed]
        part = Measurement.new(whole.session, subject, sides, whole.record.run, "compare")
        try_arms(part)

        def arm_of(pair: Pair, environment: Environment) -> Arm:
            arm = part.record.arm(environment.label, pair.new.form, pair.new.mode)
            assert arm
            return arm

        timed = [question for question in questions if question.explanation.about not in UNTIMED]
        part.environments = [*sides, self._new.environment]
        for pair in {id(question.pair): question.pair for question in timed}.values():
            part.record.arms.append(pair.new.model_copy(update={"samples": []}))
            for environment in sides:
                arm_of(pair, environment).left_out = pair.new.left_out

        def arms(question: Question) -> list[Arm]:
            return [arm_of(question.pair, environment) for environment in part.environments]

        def position(question: Question) -> Position | None:
            about = question.explanation.about
            if about in UNTIMED:
                return untimed_position(question.pair, arm_of(question.pair, mixed), about)
            old, between, new = arms(question)
            return timed_position(old, between, new, about)

        def undecided(record: Record) -> list[Arm]:
            wanted = {
                id(arm): arm
                for question in timed
                if record.rounds < MOST_ROUNDS and all(arm.is_timed for arm in arms(question))
                if not ((found := position(question)) and found.is_sure)
                for arm in arms(question)
            }
            return list(wanted.values())

        time_rounds([part], undecided, self._progress, f"Timing {mixed.label}")
        return {
            question: position(question)
            or f"They do not run together: {arm_of(question.pair, mixed).reason or 'a run failed'}"
            for question in questions
        }
