"""Pure functions: measurements -> findings."""
