"""pfor and vectorized_map: one class for each workload in workloads/vectorize.py."""

from .suite import suites

globals().update(suites("vectorize"))
