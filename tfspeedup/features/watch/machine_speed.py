"""Estimates the fixed cost of a graph call on this machine, without running TensorFlow.

`watch` may add no call to the job. That cost is mostly Python, so Python's speed stands in for it.
"""

import copy
import functools
import statistics
import timeit

# Like a graph call, a copy of this walks nested containers through many small functions.
NESTED = {"inputs": [(1.0, "x")] * 4, "options": {"name": None, "shape": [2, 3]}}
# `scripts/validate watch-speed` measures this ratio.
COPIES_PER_GRAPH_CALL = 20


@functools.cache
def estimated_fixed_cost_s() -> float:
    blocks = timeit.repeat(functools.partial(copy.deepcopy, NESTED), number=100, repeat=9)
    return COPIES_PER_GRAPH_CALL * statistics.median(blocks) / 100
