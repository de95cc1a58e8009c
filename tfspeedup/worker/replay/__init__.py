"""Graphs that are rebuilt from the ops of eager calls, with no Python traced."""
