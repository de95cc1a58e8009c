"""Tuples, lists and dicts as arguments: one class for each workload in workloads/containers.py."""

from .suite import suites

globals().update(suites("containers"))
