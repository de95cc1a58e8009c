"""tf.data pipelines: one class for each workload in workloads/data*.py."""

from tfspeedup.asv.benchmark import WorkloadBenchmark


class pass_overhead(WorkloadBenchmark):
    """What does a pass cost before any row, to set up its iterator, with and without autotuning?"""

    workload = "pass_overhead"


class iterate_dataset(WorkloadBenchmark):
    """What does it gain to iterate inside the function, by for, by next or by Dataset.reduce?"""

    workload = "iterate_dataset"


class pipeline_building(WorkloadBenchmark):
    """What does it cost to build a pipeline again, since each map traces its function?"""

    workload = "pipeline_building"


class map_execution(WorkloadBenchmark):
    """What does a map cost as a py_function, or under enable_debug_mode, against as a graph?"""

    workload = "map_execution"


class data_sources(WorkloadBenchmark):
    """What do rows cost from a Python generator, a TFRecord file or a CSV file, against memory?"""

    workload = "data_sources"


class map_and_batch(WorkloadBenchmark):
    """What does it cost to map each row and then batch, against mapping whole batches?"""

    workload = "map_and_batch"


class prefetch_training(WorkloadBenchmark):
    """What do a parallel map and prefetch gain when they feed a train step?"""

    workload = "prefetch_training"


class image_pipeline(WorkloadBenchmark):
    """What do prefetch and a parallel map gain, when decoding JPEG files feeds a train step?"""

    workload = "image_pipeline"
