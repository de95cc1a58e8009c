"""Observes and times arms in worker processes. It measures, and judges nothing."""
