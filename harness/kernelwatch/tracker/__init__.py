"""Findings -> issues."""
