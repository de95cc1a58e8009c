"""Where a subject runs: a TensorFlow install, its variables, and this machine."""
