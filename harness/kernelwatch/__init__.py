"""Performance-regression CI for CUDA kernels. What a workload imports, and find_steps."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kernelwatch.stats.steps import Step, find_steps
    from kernelwatch.suite.baselines import CublasGemm, DeviceCopy
    from kernelwatch.suite.launch import InOut, Input, Launch, Output, Scratch

__all__ = ["CublasGemm", "DeviceCopy", "InOut", "Input", "Launch", "Output", "Scratch"]
__all__ += ["Step", "find_steps"]


def __getattr__(name: str) -> object:
    # On demand, so that the command line and asv's look-ups do not pay for NumPy.
    if name in ("Step", "find_steps"):
        return getattr(import_module("kernelwatch.stats.steps"), name)
    if name in __all__:
        return getattr(import_module("kernelwatch.suite.launch"), name)
    raise AttributeError(f"module 'kernelwatch' has no attribute {name!r}")
