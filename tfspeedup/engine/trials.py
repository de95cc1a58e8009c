"""Runs each arm once, untimed, to settle its status and counts before any round."""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import psutil

from tfspeedup.engine.agreement import TrialResult, differences
from tfspeedup.engine.cases import CaseSpec
from tfspeedup.engine.launcher import Launcher
from tfspeedup.engine.workers import ArmFailure, RunningArm
from tfspeedup.errors import InputError
from tfspeedup.probe.channel import Message
from tfspeedup.records import Arm, Counts, Status

FIRST_PASS_CALLS = 8
STATUS_OF_FAILURE: dict[str, Status] = {"skip": "skipped", "misplaced": "unsupported"}


def mark_failed(arm: Arm, failure: ArmFailure, status: Status | None = None) -> None:
    arm.status = status or STATUS_OF_FAILURE.get(failure.kind, "failed")
    arm.reason = str(failure)
    arm.line = failure.line


@dataclass
class Evidence:
    """What an arm's trial showed beyond its record, for `check` to explain."""

    built: Message = field(default_factory=dict)
    reply: Message = field(default_factory=dict)
    failure: ArmFailure | None = None


class Trials:
    """The trials of one case under one install."""

    def __init__(
        self, case: CaseSpec, running: Callable[[Arm], RunningArm], calls: int, diagnose: bool
    ) -> None:
        self._case = case
        self._running = running
        self._calls = calls
        self._diagnose = diagnose
        self._eager: dict[str | None, TrialResult] = {}
        self._random_places = functools.cache(self._find_random_places)

    def judge(self, arm: Arm, launcher: Launcher) -> Evidence:
        """Set the arm's status. The first form's eager arm must come first."""
        self._launcher = launcher
        evidence = Evidence()
        try:
            result = self._run(arm, evidence)
        except ArmFailure as failure:
            self._reject_bad_target(arm, failure, evidence)
            refused = failure.kind == "raises" and arm.mode != "eager" and bool(self._eager)
            mark_failed(arm, failure, "unsupported" if refused else None)
            evidence.failure = failure
            return evidence
        reference = self._eager.get(arm.form) or next(iter(self._eager.values()), None)
        if raised := self._unexpected_raise(arm, result, reference):
            refused = raised.kind == "raises" and arm.mode != "eager" and bool(reference)
            mark_failed(arm, raised, "unsupported" if refused else "failed")
            evidence.failure = raised
            return evidence
        self._fill_in(arm, result, evidence.built)
        arm.left_out = (reference or result).raising_calls
        if reference:
            self._compare(arm, reference, result)
        if arm.mode == "eager":
            self._eager[arm.form] = result
        return evidence

    def _run(self, arm: Arm, evidence: Evidence, seed_offset: int = 0) -> TrialResult:
        with contextlib.closing(self._running(arm)) as running:
            evidence.built = running.build(self._launcher, for_trial=True, seed_offset=seed_offset)
            evidence.reply = running.ask("trial", limit=self._calls, diagnose=self._diagnose)
            with contextlib.suppress(psutil.Error):
                uses = [probe.process.memory_full_info().uss for probe in running.probes]
                arm.private_bytes = sum(uses)
            with np.load(running.probes[0].folder / "arrays.npz") as arrays:
                return TrialResult(evidence.reply, dict(arrays))

    def _reject_bad_target(self, arm: Arm, failure: ArmFailure, evidence: Evidence) -> None:
        if self._case.inputs is None or arm.mode != "eager":
            return
        if failure.kind == "bad-target":
            raise InputError(str(failure))
        if failure.kind == "raises" and not evidence.built:
            where = f"\n  at {failure.line}" if failure.line else ""
            raise InputError(f"Loading {self._case.workload} raised {failure}{where}")

    def _unexpected_raise(
        self, arm: Arm, result: TrialResult, reference: TrialResult | None
    ) -> ArmFailure | None:
        """A user's function may rightly raise on some calls, if it does so eagerly too."""
        raising = result.raising_calls
        failures = [ArmFailure(**result.calls[index]["failure"]) for index in raising]
        allowed = reference.raising_calls if reference else []
        if arm.mode == "eager" and self._case.inputs and len(raising) < len(result.calls):
            allowed = raising
        for index, failure in zip(raising, failures, strict=True):
            if index not in allowed or failure.kind != "raises":
                return failure
        return None

    def _fill_in(self, arm: Arm, result: TrialResult, built: Message) -> None:
        first_pass = result.calls[:FIRST_PASS_CALLS]
        decorated = arm.mode not in ("eager", "forced_eager")
        arm.counts = Counts(
            traces=sum(call["traces"] for call in first_pass) if decorated else 0,
            xla_compiles=sum(call["xla_compiles"] for call in first_pass),
            late_builds=sum(
                bool(call["traces"] or call["xla_compiles"]) for call in first_pass[1:]
            ),
            graph_nodes=result.reply.get("graph_nodes") if decorated else None,
            python_calls=result.reply.get("python_calls"),
            graphs_per_call=result.reply.get("graphs_per_call"),
        )
        if decorated:
            arm.expected_traces = built["expected_traces"]
            arm.constant = result.reply.get("constant", False)

    def _compare(self, arm: Arm, reference: TrialResult, result: TrialResult) -> None:
        same_form = reference is self._eager.get(arm.form)
        found = list(differences(reference, result, variables=same_form))
        excusable = {difference.place for difference in found if difference.in_values}
        random: set[str] = set()
        # Built-in workloads are deterministic, so that nothing in them goes unchecked.
        if excusable and self._case.inputs:
            # XLA draws other numbers than TensorFlow's kernels do, even from the same seed.
            compiled = result.reply.get("random_ops") and arm.counts and arm.counts.xla_compiles
            random = excusable if compiled else excusable & self._random_places(arm.install)
        arm.random_results = len(random)
        for difference in found:
            if not (difference.in_values and difference.place in random):
                arm.status, arm.reason = "differs", difference.text
                return

    def _find_random_places(self, install: str) -> set[str]:
        """What changes when eager runs again under another TensorFlow seed."""
        try:
            control = self._run(Arm(install=install, mode="eager"), Evidence(), seed_offset=1)
        except ArmFailure:
            return set()
        return {d.place for d in differences(self._eager[None], control, variables=True)}
