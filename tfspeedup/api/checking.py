"""`tfspeedup.check`."""

from tfspeedup.advice.findings import Advice
from tfspeedup.commands.check import check_subject
from tfspeedup.engine.progress import Progress
from tfspeedup.engine.session import Settings
from tfspeedup.environments.specs import resolve_environment
from tfspeedup.subjects.functions import DEFAULT_INPUTS, function_subject


def check(
    target: str,
    *,
    inputs: str = DEFAULT_INPUTS,
    tf: str | None = None,
    device: str = "cpu",
    fork: bool = True,
    timeout_s: float = 60,
    progress: Progress | None = None,
) -> Advice:
    """Should `FILE.py:FUNCTION` be decorated? Raises InputError if it cannot be loaded."""
    progress = progress or Progress()
    subject = function_subject(target, inputs)
    settings = Settings(device, fork=fork, timeout_s=timeout_s)
    environment = resolve_environment(tf, device, progress.notify)
    return check_subject(subject, environment, settings, progress)
