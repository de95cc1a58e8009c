"""The life of a probe process: a parent that forks workers, or one worker."""

from __future__ import annotations

import ctypes
import gc
import importlib.metadata
import os
import platform
import signal
import sys
import threading
from typing import NoReturn

from tfspeedup.probe.channel import Channel, Message

PR_SET_PDEATHSIG = 1
REPORTED_PACKAGES = (
    "keras",
    "tf-keras",
    "numpy",
    "protobuf",
    "ml-dtypes",
    "wrapt",
    "gast",
    "optree",
)


def start(job: Message) -> Channel:
    """Returns only in a worker, with its channel to the host."""
    lifeline = _take_stdin()
    _die_with_parent(lifeline)
    channel = Channel.connect(job["port"], job["token"])
    try:
        _import_tensorflow()
    except Exception as error:
        channel.send({"error": f"cannot import TensorFlow: {type(error).__name__}: {error}"})
        sys.exit()
    return _serve_forks(channel, lifeline) if job["role"] == "parent" else channel


def _take_stdin() -> int:
    """The host holds stdin open for as long as it lives. Code under test gets an empty one."""
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return lifeline


def _die_with_parent(lifeline: int) -> None:
    if sys.platform == "linux":  # works even while a hung kernel holds the GIL
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        return

    def wait() -> None:
        os.read(lifeline, 1)
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


def _import_tensorflow() -> None:
    gc.disable()
    import tensorflow as tf

    tf.keras.layers.Dense  # noqa: B018 - Keras loads lazily, and must not load inside a timed call
    importlib.import_module("tfspeedup.probe.arm")
    # A full collection of TensorFlow's own objects costs more than most traces.
    gc.freeze()
    gc.enable()


def _versions() -> dict[str, str]:
    import tensorflow as tf

    versions = {"tensorflow": tf.__version__, "python": platform.python_version()}
    for package in REPORTED_PACKAGES:
        for name in (package, f"{package}-nightly"):
            for found in importlib.metadata.distributions(name=name):
                versions.setdefault(package, found.version)
    return versions


def _serve_forks(channel: Channel, lifeline: int) -> Channel:
    from tensorflow.python.eager import context

    runtime_started = context.context()._context_handle is not None
    channel.send({"versions": _versions(), "can_fork": not runtime_started})
    while True:
        request = channel.receive()
        if request["do"] == "gpus":
            import tensorflow as tf

            details = tf.config.experimental.get_device_details
            cards = tf.config.list_physical_devices("GPU")
            channel.send({"gpus": [details(card).get("device_name", "GPU") for card in cards]})
        elif request["do"] == "reap":
            status = os.waitpid(request["pid"], 0)[1]
            channel.send({"exit_code": os.waitstatus_to_exitcode(status)})
        elif pid := os.fork():
            channel.send({"pid": pid})
        else:
            channel.close()
            return _become_worker(request, lifeline)


def _become_worker(job: Message, lifeline: int) -> Channel:
    os.setsid()
    _die_with_parent(lifeline)
    for descriptor, path in ((1, job["stdout"]), (2, job["stderr"])):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), descriptor)
    return Channel.connect(job["port"], job["token"])


def serve_arm(channel: Channel) -> NoReturn:
    from tfspeedup.probe.arm import Arm
    from tfspeedup.probe.failures import describe_failure

    channel.send({})
    arm = Arm(channel.receive())
    while True:
        request = channel.receive()
        try:
            reply = getattr(arm, request.pop("do"))(**request)
        except (Exception, SystemExit) as error:
            reply = {"failure": describe_failure(error, arm.source_folder)}
        channel.send(reply)
