"""An ordinary program: one unpinned process, long loops, and none of the engine.

Runs in the TensorFlow under test, and prints the graph's speedup for each named workload.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable

# The catalogue needs a library of the host's. Appended, it shadows none of TensorFlow's.
sys.path.append(sys.argv[1])
from validation.plain_suite.bare import bare_pass

LOOP_S = 0.15
TURNS = 4


def seconds_per_pass(one_pass: Callable[[], None]) -> float:
    start, passes = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < LOOP_S:
        one_pass()
        passes += 1
    return elapsed / passes


def speedup(name: str) -> float:
    eager, graph = (bare_pass(name, mode)[0] for mode in ("eager", "graph"))
    for warming_up in (eager, graph):
        warming_up()
    return statistics.geometric_mean(
        seconds_per_pass(eager) / seconds_per_pass(graph) for _ in range(TURNS)
    )


print(json.dumps({name: speedup(name) for name in sys.argv[2:]}))
