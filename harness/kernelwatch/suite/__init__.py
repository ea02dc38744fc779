"""Manifests and workloads -> cases."""
