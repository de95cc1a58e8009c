"""Answers the host's requests for one arm, until the host ends this process."""

from __future__ import annotations

import functools
from typing import Callable, NoReturn

from tfspeedup.probe.loading.loaded import LoadedSubject
from tfspeedup.probe.loading.variables import NeedsVariables
from tfspeedup.probe.observing.observer import Observer
from tfspeedup.probe.observing.profiling import write_profile
from tfspeedup.probe.process.channel import Channel, Message
from tfspeedup.probe.process.failures import describe_failure
from tfspeedup.probe.profiling.profiler import Profiler
from tfspeedup.probe.timing.clock import Clock


def serve(channel: Channel) -> NoReturn:
    channel.send({})
    subject = LoadedSubject(channel.receive())
    clock = Clock(subject)
    handlers: dict[str, Callable[..., Message]] = {
        "load": subject.load,
        "start": clock.start,
        "block": clock.block,
        "finish": clock.finish,
        "profile": functools.partial(write_profile, subject),
        **Profiler(subject).handlers(),
    }
    if subject.job["observed"]:  # an observer watches the loading too, and would slow timed calls
        handlers["observe"] = Observer(subject).observe
    while True:
        request = channel.receive()
        try:
            reply = handlers[request.pop("do")](**request)
        except NeedsVariables as needed:
            reply = {"variables": needed.variables}
        except (Exception, SystemExit) as error:
            reply = {"failure": describe_failure(error, subject.source_folder)}
        channel.send(reply)
