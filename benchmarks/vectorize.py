"""pfor and vectorized_map: one class for each workload in workloads/vectorize*.py."""

from tfspeedup.asv.benchmark import WorkloadBenchmark


class map_rows(WorkloadBenchmark):
    """How near does each way to map over rows come to batching by hand?"""

    workload = "map_rows"


class pfor_chunks(WorkloadBenchmark):
    """What does it cost to bound pfor's memory with parallel_iterations?"""

    workload = "pfor_chunks"


class pfor_fallback(WorkloadBenchmark):
    """What does one op that pfor cannot vectorize cost, as it falls back to a while loop?"""

    workload = "pfor_fallback"


class per_example_gradients(WorkloadBenchmark):
    """What do per-example gradients cost with vectorized_map, against map_fn?"""

    workload = "per_example_gradients"


class jacobian(WorkloadBenchmark):
    """What does tape.jacobian cost with pfor and without it?"""

    workload = "jacobian"


class forward_jvp(WorkloadBenchmark):
    """What does a forward-mode Jacobian-vector product gain?"""

    workload = "forward_jvp"
