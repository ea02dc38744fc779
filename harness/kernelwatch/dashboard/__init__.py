"""Findings and series -> the static files of the dashboard. See docs/dashboard.md."""
