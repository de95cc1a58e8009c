"""Python values and shapes as arguments: one class for each workload in workloads/scalars.py."""

from .suite import suites

globals().update(suites("scalars"))
