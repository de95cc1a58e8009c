"""`tfspeedup.check`. docs/python.md has examples."""

import contextlib
import dataclasses
import importlib.util
import os
import subprocess
import sys
from collections.abc import Callable, Iterable
from typing import Any

from tfspeedup.api.measuring import Name, Names, listed
from tfspeedup.engine.progress import Progress
from tfspeedup.engine.session import Settings
from tfspeedup.environments.configs import configured, parse_config
from tfspeedup.environments.environment import Environment
from tfspeedup.environments.specs import resolve_environment
from tfspeedup.errors import InputError
from tfspeedup.features.check.advice import Advice
from tfspeedup.features.check.checking import check_subject
from tfspeedup.scratch import scratch_folder
from tfspeedup.subjects.functions import DEFAULT_INPUTS, function_subject
from tfspeedup.subjects.saved_models import Batch, Shape, refuse_model_options
from tfspeedup.subjects.selection import subjects_to_check
from tfspeedup.subjects.subject import Subject

Calls = Iterable[Any] | Callable[[], Iterable[Any]]


class ShownAdvice(Advice):
    """Advice that shows as a short text, and in a notebook as a table and a plot."""

    def __repr__(self) -> str:
        from tfspeedup.features.check.notebook import advice_text

        return advice_text(self)

    def _repr_html_(self) -> str:
        from tfspeedup.features.check.notebook import advice_html

        return advice_html(self)

    def to_json(self) -> dict[str, Any]:
        """Return what the command's --json writes."""
        from tfspeedup.features.check.printing import advice_json

        return advice_json(self)


def check(
    target: Name | Callable[..., Any],
    calls: Calls | None = None,
    *,
    inputs: Name = DEFAULT_INPUTS,
    batch: Batch = None,
    shape: Shape = None,
    tf: Name | None = None,
    config: str | None = None,
    extras: Names = None,
    untimed: bool = False,
    forecast: bool = False,
    program_calls: int | None = None,
    device: str = "cpu",
    pinned: bool = False,
    fork: bool = True,
    timeout_s: float = 60,
    in_place: bool = False,
    network: bool = False,
    progress: Progress | None = None,
) -> ShownAdvice:
    """Say whether a function should be decorated. Give a file's target, or a function and calls.

    A live function is never called in this process: workers run copies of it and of all that it
    reaches. Raises InputError if the target cannot be loaded or copied.
    """
    progress = progress or Progress()
    settings = Settings(device, pinned, fork, timeout_s, in_place=in_place, network=network)
    spec = os.fspath(tf) if tf else None
    chosen = parse_config(config)
    is_file = isinstance(target, str | os.PathLike)
    with contextlib.ExitStack() as stack:
        unchecked: list[str] = []
        if isinstance(target, str | os.PathLike):
            if calls is not None:
                raise InputError(
                    "A file gives its own calls: name their function with inputs='NAME'. "
                    "Or pass the function itself, with the calls."
                )
            subject, *others = subjects_to_check(os.fspath(target), os.fspath(inputs), batch, shape)
            if others:
                raise InputError("Advice is for one batch size. Call check once for each.")
        else:
            refuse_model_options(DEFAULT_INPUTS, batch, shape)
            if calls is None or inputs != DEFAULT_INPUTS:
                raise InputError(
                    "Give a live function its calls, one argument tuple each: "
                    "tfspeedup.check(function, [(x1, y1), (x2, y2)])."
                )
            subject, unchecked = _live_subject(target, calls, stack, same_packages=not spec)
        environment = resolve_environment(spec, device, progress.notify, listed(extras))
        if spec and not is_file:
            _require_this_python(environment)
        advice = check_subject(
            subject,
            configured(environment, chosen, progress.notify),
            settings,
            progress,
            untimed=untimed,
            program_calls=program_calls,
            only_forecast=forecast,
        )
    advice.coverage.not_compared.extend(unchecked)
    return ShownAdvice(**{f.name: getattr(advice, f.name) for f in dataclasses.fields(advice)})


def _live_subject(
    function: Any, calls: Calls, stack: contextlib.ExitStack, same_packages: bool
) -> tuple[Subject, list[str]]:
    if not importlib.util.find_spec("tensorflow"):
        raise InputError(
            "A live function needs TensorFlow in this Python. Install it, or check a file."
        )
    from tfspeedup.worker.live.packed_module import pack

    packed = pack(function, calls, stack.enter_context(scratch_folder()), same_packages)
    subject = function_subject(f"{packed.source}:{packed.function}", packed.inputs)
    question = f"What does tf.function gain for {packed.name}?"
    return dataclasses.replace(subject, workload=packed.name, question=question), packed.unchecked


def _require_this_python(environment: Environment) -> None:
    # Bytecode is copied, and is good for one version of Python.
    command = [str(environment.python), "-c", "import sys; print(sys.implementation.cache_tag)"]
    try:
        theirs = subprocess.run(command, capture_output=True, text=True).stdout.strip()
    except OSError as error:
        raise InputError(f"Cannot run {environment.python} as Python: {error.strerror}.") from error
    if theirs != sys.implementation.cache_tag:
        raise InputError(
            f"{environment.label} runs on {theirs or 'another Python'}, and a live function only "
            f"on {sys.implementation.cache_tag}. Put it in a file, and check FILE.py:FUNCTION."
        )
