"""Keras models: one class for each workload in workloads/models.py."""

from .suite import suites

globals().update(suites("models"))
