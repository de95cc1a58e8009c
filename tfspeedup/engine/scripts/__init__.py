"""Runs whole scripts, each time in a process of its own."""
