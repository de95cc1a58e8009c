"""The Python API. The commands of the same names call it too."""
