"""asv's benchmarks: a module per family, a class per workload. suite.py defines what they track."""
