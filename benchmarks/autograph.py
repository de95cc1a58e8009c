"""Python control flow: one class for each workload in workloads/autograph.py."""

from .suite import suites

globals().update(suites("autograph"))
