"""What the gate is tried against, all made outside the product."""

import contextlib
import multiprocessing
import random
import shutil
import time
import venv
from collections.abc import Iterator
from pathlib import Path

from validation.plain_asv import site_packages
from validation.steps import HERE, LEDGER, tensorflow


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
