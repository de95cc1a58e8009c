"""Rounds, in which the arms of each case take turns."""
