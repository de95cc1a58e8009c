"""Tuples, lists and dicts as arguments: one class for each workload in workloads/containers*.py."""

from tfspeedup.asv.benchmark import WorkloadBenchmark


class tuple_maximum(WorkloadBenchmark):
    """What does a running maximum over a tuple of tensors gain?"""

    workload = "tuple_maximum"


class tuple_of_numbers(WorkloadBenchmark):
    """What does a tuple of ever new Python numbers cost, against a tuple of tensors?"""

    workload = "tuple_of_numbers"


class container_kinds(WorkloadBenchmark):
    """What does each tensor in a container add to a call, against one stacked tensor?"""

    workload = "container_kinds"


class varying_length(WorkloadBenchmark):
    """Can reduce_retracing cope with a tuple whose length varies, as it can with a tensor?"""

    workload = "varying_length"


class sequential_tuple_step(WorkloadBenchmark):
    """What does a Keras Sequential train step gain when it is fed an (x, y) tuple?"""

    workload = "sequential_tuple_step"
