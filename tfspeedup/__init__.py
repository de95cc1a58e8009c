"""Measure what tf.function gains and costs.

Workers import this package beside any TensorFlow release, so it loads the standard library alone.
"""

from tfspeedup.probe.api import Case, Mode, workload

__all__ = ["Case", "Mode", "workload"]
