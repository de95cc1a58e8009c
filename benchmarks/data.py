"""tf.data pipelines: one class for each workload in workloads/data.py."""

from .suite import suites

globals().update(suites("data"))
