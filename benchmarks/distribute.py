"""Distributed train steps: one class for each workload in workloads/distribute.py."""

from .suite import suites

globals().update(suites("distribute"))
