"""Kernels launched from Python. Only child processes import the frameworks themselves."""
