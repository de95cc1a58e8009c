"""Python control flow: one class for each workload in workloads/autograph*.py."""

from tfspeedup.asv.benchmark import WorkloadBenchmark


class loop_unrolling(WorkloadBenchmark):
    """What does a Python range cost, which is copied into the graph, against tf.range?"""

    workload = "loop_unrolling"


class collect_results(WorkloadBenchmark):
    """What does collecting a loop's results in a Python list cost, against a TensorArray?"""

    workload = "collect_results"


class conditional(WorkloadBenchmark):
    """What does `if` on a tensor cost, against `if` on a Python value that tracing settles?"""

    workload = "conditional"


class early_exit(WorkloadBenchmark):
    """What does a loop gain that ends with `break` on a tensor?"""

    workload = "early_exit"


class without_autograph(WorkloadBenchmark):
    """What does autograph=False save for a function that has no control flow?"""

    workload = "without_autograph"
