"""Python values and shapes as arguments: one class for each workload in workloads/scalars*.py."""

from tfspeedup.asv.benchmark import WorkloadBenchmark


class constant_scalar(WorkloadBenchmark):
    """Does a Python scalar that never changes cost more than a tensor or a NumPy scalar?"""

    workload = "constant_scalar"


class cycling_scalar(WorkloadBenchmark):
    """What does a Python scalar cost when it cycles through four values?"""

    workload = "cycling_scalar"


class changing_scalar(WorkloadBenchmark):
    """What does a Python scalar cost when it is always new, as a decaying learning rate is?"""

    workload = "changing_scalar"


class bool_flag(WorkloadBenchmark):
    """Is a Python bool argument harmless, with one trace for each of its two values?"""

    workload = "bool_flag"


class varying_shapes(WorkloadBenchmark):
    """What do ever new shapes cost by default, with input_signature and with reduce_retracing?"""

    workload = "varying_shapes"


class xla_recompiles(WorkloadBenchmark):
    """What does XLA's compilation for each new shape cost, though there is only one trace?"""

    workload = "xla_recompiles"


class cached_traces(WorkloadBenchmark):
    """What does each trace that a function has cached add to a call, and to memory?"""

    workload = "cached_traces"
