"""Variables and objects: one class for each workload in workloads/state.py."""

from .suite import suites

globals().update(suites("state"))
