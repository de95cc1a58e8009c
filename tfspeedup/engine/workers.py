"""A running arm: one worker process, or several in lockstep."""

import contextlib
import shutil
import socket
from typing import Any

from tfspeedup.engine.cases import CaseSpec
from tfspeedup.engine.launcher import Launcher
from tfspeedup.engine.processes import Probe, ProcessFault, ask
from tfspeedup.engine.session import Session
from tfspeedup.probe.channel import Message
from tfspeedup.records import Arm, Layout


class ArmFailure(Exception):
    """`kind` is one of those of ProcessFault or of probe.failures.describe_failure."""

    def __init__(self, kind: str, reason: str, line: str | None = None) -> None:
        super().__init__(reason)
        self.kind = kind
        self.line = line


class RunningArm:
    def __init__(self, session: Session, case: CaseSpec, layout: Layout, arm: Arm) -> None:
        self.arm = arm
        self._session = session
        self._case = case
        self._layout = layout
        self.probes: list[Probe] = []

    def build(self, launcher: Launcher, for_trial: bool = False, seed_offset: int = 0) -> Message:
        case = self._case
        form = {"form": self.arm.form} if self.arm.form else {}
        job = {
            "target": {
                "source": case.source,
                "function": case.function,
                "inputs": case.inputs,
                "arguments": {**case.params, **form},
            },
            "mode": self.arm.mode,
            "device": self._session.settings.device,
            "replicas": case.replicas,
            "layout": self._layout.model_dump(),
            "seed_offset": seed_offset,
        }
        try:
            for cluster in _cluster_configs(case.workers):
                probe = Probe(self._session.scratch)
                self.probes.append(probe)
                launcher.start_worker(probe)
                probe.send({**job, **probe.address, "cluster": cluster})
        except ProcessFault as fault:
            raise ArmFailure(fault.kind, str(fault)) from fault
        return self.ask("build", for_trial=for_trial)

    def ask(self, request: str, **arguments: Any) -> Message:
        try:
            reply = ask(self.probes, {"do": request, **arguments}, self._session.settings.timeout_s)
        except ProcessFault as fault:
            raise ArmFailure(fault.kind, str(fault)) from fault
        if "failure" in reply:
            raise ArmFailure(**reply["failure"])
        return reply

    def kill(self) -> None:
        for probe in self.probes:
            probe.kill()

    def close(self) -> None:
        self.kill()
        while self.probes:
            probe = self.probes.pop()
            probe.stop()
            shutil.rmtree(probe.folder, ignore_errors=True)


def _cluster_configs(workers: int) -> list[Message | None]:
    """The TF_CONFIG of each worker, on free loopback ports."""
    if workers == 1:
        return [None]
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(workers)]
        addresses = [f"127.0.0.1:{server.getsockname()[1]}" for server in held]
    return [
        {"cluster": {"worker": addresses}, "task": {"type": "worker", "index": index}}
        for index in range(workers)
    ]
