"""Findings -> terminal and Markdown."""
