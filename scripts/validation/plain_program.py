"""An ordinary program: one unpinned process, long loops, and none of the engine.

Runs in the TensorFlow under test, and for each line that it reads, prints the graph's speedup
of each named workload.
"""

import json
import sys
import time
from collections.abc import Callable

# The catalogue needs a library of the host's. Appended, it shadows none of TensorFlow's.
sys.path.append(sys.argv[1])
from validation.bare_pass import bare_pass

LOOP_S = 0.12


def seconds_per_pass(one_pass: Callable[[], None]) -> float:
    one_pass()  # it has been waiting
    start, passes = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < LOOP_S:
        one_pass()
        passes += 1
    return elapsed / passes


def speedups() -> dict[str, float]:
    return {name: seconds_per_pass(e) / seconds_per_pass(g) for name, (e, g) in passes.items()}


passes = {name: [bare_pass(name, mode)[0] for mode in ("eager", "graph")] for name in sys.argv[2:]}
for _ in sys.stdin:
    print(json.dumps(speedups()), flush=True)
