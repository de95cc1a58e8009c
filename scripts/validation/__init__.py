"""Experiments that measure the suite against its targets. docs/validation.md has the figures."""
