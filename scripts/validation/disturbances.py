"""What the gate is tried against, all made outside the product."""

import contextlib
import multiprocessing
import random
import shutil
import subprocess
import sysconfig
import threading
import time
import venv
from collections.abc import Iterator
from pathlib import Path

from validation.steps import HERE, LEDGER, tensorflow

TRAINING = """
import tensorflow as tf
model = tf.keras.Sequential([tf.keras.layers.Dense(64, "relu"), tf.keras.layers.Dense(1)])
model.compile("adam", "mse")
model.fit(tf.ones([4096, 32]), tf.ones([4096, 1]), epochs=10, verbose=0)
"""


def slowed_python(percent: int) -> Path:
    """An environment with the same TensorFlow, whose graph calls take this much longer."""
    folder = LEDGER / f"slowed-{percent}"
    venv.create(folder, symlinks=True, clear=True)
    shutil.copy(HERE / "slowdown.py", site_packages(folder))
    (site_packages(folder) / "slowdown.pth").write_text(
        f"{site_packages(tensorflow().python.parents[1])}\n"
        f"import slowdown; slowdown.install({percent / 100})\n"
    )
    return folder / "bin" / "python"


def _hog(seed: int) -> None:
    bursts = random.Random(seed)
    while True:
        end = time.monotonic() + bursts.uniform(0.1, 2)
        while time.monotonic() < end:
            pass
        time.sleep(bursts.uniform(0.1, 2))


@contextlib.contextmanager
def bursty_hog(seed: int) -> Iterator[None]:
    hog = multiprocessing.Process(target=_hog, args=(seed,), daemon=True)
    hog.start()
    try:
        yield
    finally:
        hog.kill()
        hog.join()


@contextlib.contextmanager
def tensorflow_commands() -> Iterator[None]:
    """Two terminals in which a small training run starts again as soon as it has ended."""
    command: list[str | Path] = [tensorflow().python, "-c", TRAINING]
    is_over, failures = threading.Event(), []

    def repeat() -> None:
        while not is_over.is_set():
            # Linux shares a core between sessions first, so each has its own, as in a terminal.
            done = subprocess.run(command, capture_output=True, start_new_session=True)
            if done.returncode:
                failures.append(done.stderr.decode(errors="replace"))
                return

    terminals = [threading.Thread(target=repeat) for _ in range(2)]
    for terminal in terminals:
        terminal.start()
    try:
        yield
    finally:
        is_over.set()
        for terminal in terminals:
            terminal.join()
    if failures:
        raise RuntimeError(f"The load failed:\n{failures[0]}")


def site_packages(environment: Path) -> Path:
    return Path(sysconfig.get_path("purelib", vars={"base": environment}))
