"""The names of a family's files, apart so that a workload's process need not import pydantic."""

KERNELS = "kernels"
MANIFESTS = ("kernel.yaml", "kernel.yml")
WORKLOAD = "workload.py"
SOURCE_SUFFIXES = ("cu", "cuh", "c", "cc", "cpp", "cxx", "h", "hh", "hpp", "hxx", "inl", "inc")
