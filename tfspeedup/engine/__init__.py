"""Runs the arms of a case in worker processes, taking turns, and writes records."""
