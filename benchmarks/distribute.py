"""Distributed train steps: one class for each workload in workloads/distribute*.py."""

from tfspeedup.asv.benchmark import WorkloadBenchmark


class one_device_step(WorkloadBenchmark):
    """What does strategy.run on a tuple batch, then reduce, gain under OneDeviceStrategy?"""

    workload = "one_device_step"


class mirrored_step(WorkloadBenchmark):
    """What does the same step gain under MirroredStrategy, as replicas are added?"""

    workload = "mirrored_step"


class distributed_loop(WorkloadBenchmark):
    """Should the loop over a distributed dataset go inside the function, or call it per step?"""

    workload = "distributed_loop"


class xla_replica(WorkloadBenchmark):
    """What does XLA gain on the replica function, given that it cannot compile the outer step?"""

    workload = "xla_replica"


class multi_worker_step(WorkloadBenchmark):
    """What does the step gain under MultiWorkerMirroredStrategy, with two worker processes?"""

    workload = "multi_worker_step"


class mirrored_by_width(WorkloadBenchmark):
    """What does a step on two mirrored replicas gain, from 0.15 to 14 million weights?"""

    workload = "mirrored_by_width"


class mirrored_by_replicas(WorkloadBenchmark):
    """How do tracing and a step of 4 million weights grow, as more replicas share one batch?"""

    workload = "mirrored_by_replicas"


class multi_worker_by_width(WorkloadBenchmark):
    """What does a step on two worker processes gain, from 0.15 to 14 million weights?"""

    workload = "multi_worker_by_width"
