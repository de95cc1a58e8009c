"""What is called, and with what: built-in workloads and users' functions."""
