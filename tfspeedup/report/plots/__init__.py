"""Matplotlib figures. Each function takes statistics and returns a Figure."""
