"""A timeit loop with none of the engine in it. Runs in the TensorFlow under test.

Reads `WORKLOAD MODE` lines, and answers each with the seconds per call of one loop.
"""

import os
import sys
import threading
import timeit
from pathlib import Path

import tensorflow as tf

# The catalogue needs a library of the host's. Appended, it shadows none of TensorFlow's.
sys.path.append(sys.argv[1])
from validation.bare_pass import bare_pass

LOOP_S = 0.02

caller_core, *pool_cores = sorted(os.sched_getaffinity(0))
os.sched_setaffinity(0, pool_cores)
tf.config.threading.set_intra_op_parallelism_threads(len(pool_cores))
tf.config.threading.set_inter_op_parallelism_threads(len(pool_cores))

loops = {}
for line in sys.stdin:
    if line not in loops:
        one_pass, calls = bare_pass(*line.split())
        one_pass()
        for task in Path("/proc/self/task").iterdir():
            is_caller = int(task.name) == threading.get_native_id()
            os.sched_setaffinity(int(task.name), [caller_core] if is_caller else pool_cores)
        passes = max(1, round(LOOP_S / min(timeit.repeat(one_pass, number=1))))
        loops[line] = one_pass, passes, calls
    one_pass, passes, calls = loops[line]
    print(timeit.timeit(one_pass, number=passes) / passes / calls, flush=True)
