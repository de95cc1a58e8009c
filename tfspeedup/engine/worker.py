"""The process in which one arm runs, or several in lockstep."""

import contextlib
import socket
from pathlib import Path
from typing import Any

from tfspeedup.engine.measurement import Measurement
from tfspeedup.engine.processes.launcher import fixed_variables
from tfspeedup.engine.processes.overlapping import Steps, alone
from tfspeedup.engine.processes.worker_process import ProcessFault, WorkerProcess, await_replies
from tfspeedup.errors import InputError
from tfspeedup.records.observations import Failure
from tfspeedup.records.record import Arm
from tfspeedup.sandbox import network
from tfspeedup.sandbox.layer import Layer
from tfspeedup.worker.process.channel import Message

SERVER = "tfspeedup.worker.process.requests"


class WorkerError(Exception):
    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.reason)
        self.failure = failure


class Worker:
    def __init__(
        self, measurement: Measurement, arm: Arm, lane: int = 0, extension: str | None = None
    ) -> None:
        """Prepare an arm's worker. Pinned ones in other lanes do untimed work on other cores.

        `extension` names a feature's module whose `handlers(subject)` answer further requests.
        """
        self._extension = extension
        self.same_weights = False
        """Whether Keras's layers start from weights that are the same under all its versions."""
        self.arm = arm
        self.crowd = measurement.crowd
        self._lane = lane
        self.subject = measurement.subject
        self.processes: list[WorkerProcess] = []
        self._session = measurement.session
        self._environment = measurement.environment_of(arm)
        self._layout = measurement.record.layout
        self._placement = measurement.placement

    def load(self, observed: bool = False) -> Message:
        return alone(self.loading(observed))

    def loading(self, observed: bool = False) -> Steps[Message]:
        """Start, and load the subject. It starts again if the subject sets variables too late."""
        reply = yield from self._start_and_load(observed)
        if "variables" in reply:
            self.close()
            self._session.adapt(self.subject, self._environment, reply["variables"])
            reply = yield from self._start_and_load(observed)
        return reply

    def _start_and_load(self, observed: bool) -> Steps[Message]:
        subject, device = self.subject, self._session.settings.device
        environment = self._session.adapted(subject, self._environment)
        is_adapted = environment != self._environment
        self.arm.variables = [
            n for n, _ in sorted({*environment.variables} - {*self._environment.variables}, key=str)
        ]
        form = {"form": self.arm.form} if self.arm.form else {}
        own_source = str(environment.relocated(Path(subject.source)))
        job = {
            "target": {
                "source": subject.source if subject.is_built_in else own_source,
                "function": subject.function,
                "inputs": subject.inputs,
                "is_model": subject.is_model,
                "shapes": subject.shapes,
                "arguments": {**subject.params, **form},
            },
            "mode": self.arm.mode,
            "config": dict(environment.config),
            "same_weights": self.same_weights,
            "placement": self._placement and vars(self._placement),
            "device": device,
            "replicas": subject.replicas,
            "layout": self._layout.model_dump(),
            "lane": self._lane,
            "observed": observed,
            "extension": self._extension,
            "watch_variables": not is_adapted,
            "fixed_variables": list(fixed_variables(device)),
        }
        try:
            launcher = self._session.launcher(environment)
        except InputError as error:
            if not is_adapted:
                raise
            names = ", ".join(self.arm.variables)
            reason = f"With {names} set, it {str(error).removeprefix(f'{environment.python} ')}"
            raise WorkerError(Failure(kind="bad-target", reason=reason)) from error
        try:
            for cluster in _cluster_configs(subject.workers):
                if (layer := self._new_layer()) and cluster:
                    layer.join_cluster(cluster, next((p.process.pid for p in self.processes), None))
                process = WorkerProcess(self._session.scratch, SERVER, layer)
                self.processes.append(process)
                launcher.start_worker(process)
                process.send({**job, **process.address, "cluster": cluster})
        except ProcessFault as fault:
            raise self._error_for(fault) from fault
        return (yield from self.asking("load"))

    def _new_layer(self) -> Layer | None:
        if self.subject.is_built_in:
            return None
        source = Path(self.subject.source)
        folders = [Path.cwd(), source.parent] if source.is_absolute() else [Path.cwd()]
        project = [self._environment.relocated(folder.resolve()) for folder in folders]
        return self._session.new_layer([*project, *filter(None, [self._environment.tree])])

    def ask(self, request: str, **arguments: Any) -> Message:
        return alone(self._asking({"do": request, **arguments}, sharing=1))

    def asking(self, request: str, **arguments: Any) -> Steps[Message]:
        """Ask for work that may have to share the cores with other workers' work."""
        return self._asking({"do": request, **arguments}, self.crowd)

    def _asking(self, request: Message, sharing: int) -> Steps[Message]:
        try:
            for process in self.processes:
                # Only the first one's reply is read, so no other may write over its values.
                is_extra = "arrays" in request and process is not self.processes[0]
                process.send({**request, "arrays": None} if is_extra else request)
            yield
            timeout_s = self._session.settings.timeout_s * self._environment.slowdown
            reply = await_replies(self.processes, timeout_s * sharing)
        except ProcessFault as fault:
            if fault.failure.kind == "timeout":
                fault.failure.reason += "; --timeout allows longer"
            raise self._error_for(fault) from fault
        if reply.get("missed_network"):
            self._session.tell_once(network.MISSED)
        if "failure" in reply:
            failure = Failure(**reply["failure"])
            if self.processes[0].layer:
                hint = self._session.sandbox_hint(failure.reason)
                failure.reason += f"\n{network.MISSED}" if reply.get("missed_network") else hint
            raise WorkerError(failure)
        return reply

    def _error_for(self, fault: ProcessFault) -> WorkerError:
        if fault.last_lines:
            self._session.tell_once(f"{self.subject.title}: {fault}.{fault.last_lines}")
        return WorkerError(fault.failure)

    def kill(self) -> None:
        for process in self.processes:
            process.kill()

    def close(self) -> None:
        self.kill()
        while self.processes:
            self.processes.pop().close()


def _cluster_configs(workers: int) -> list[Message | None]:
    """Make the TF_CONFIG of each worker, on free loopback ports."""
    if workers == 1:
        return [None]
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(workers)]
        addresses = [f"127.0.0.1:{server.getsockname()[1]}" for server in held]
    return [
        {"cluster": {"worker": addresses}, "task": {"type": "worker", "index": index}}
        for index in range(workers)
    ]
