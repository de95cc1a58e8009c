"""How long does it take?"""

import sys
from collections.abc import Iterator

from validation.steps import Target, once, tensorflow, timed


def quick_commands() -> Iterator[Target]:
    importing = once("import", lambda: timed(tensorflow().python, "-c", "import tensorflow")[0])
    for argument in ("--help", "list"):
        took = timed(sys.executable, "-m", "tfspeedup", argument)[0]
        found = f"{took:.1f} s; the import takes {importing:.1f} s"
        yield Target(f"{argument} does not wait for TensorFlow", found, took < importing / 2)
