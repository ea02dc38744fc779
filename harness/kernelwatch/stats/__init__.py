"""Intervals, stopping rules and steps: pure functions of numbers."""
