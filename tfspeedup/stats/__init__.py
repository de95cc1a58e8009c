"""Pure functions of records: intervals, speedups, break-even and verdicts."""
