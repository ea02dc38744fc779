"""What the harness needs of a framework: to hand it buffers, and to see what it launches."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

Dim3 = tuple[int, int, int]


class Seen(NamedTuple):
    """One launch."""

    cubin: bytes
    symbol: str
    report: str = ""  # ptxas's
    grid: Dim3 | None = None  # None, as for the next two: the framework does not tell
    block: Dim3 | None = None
    dynamic_shared_bytes: int | None = None
    name: str | None = None  # where the symbol is not fit to be read


class Adapter(ABC):
    """It patches its framework for the life of the process, in one of three ways.

    With no `arch`, launches do nothing. With one, they are compiled and listed in `launches`, and
    still need no GPU. `on_gpu`, they run, and `cubins` gains what is compiled for them.
    """

    def __init__(self, arch: str | None, on_gpu: bool) -> None:
        self.arch, self.on_gpu = arch, on_gpu
        self.launches: list[Seen] = []
        self.cubins: list[bytes] = []
        self.sources: list[tuple[str, tuple[str, ...]]] = []  # of C++, each with its options
        self.owner = ""  # what is compiled for two owners shares neither code nor data

    def take_turn(self, owner: str, arch: str | None) -> None:
        self.owner, self.arch = owner, arch

    @abstractmethod
    def array(self, address: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> object:
        """A buffer, as the framework's kernels take one."""

    def scalar(self, value: np.generic) -> object:
        return value.item()

    @contextmanager
    def using(self, stream: Any) -> Iterator[object]:
        """Makes a CuPy stream current, and gives it in the framework's form. None with no GPU."""
        yield stream.ptr if stream else 0


def adapt(name: str, arch: str | None = None, on_gpu: bool = False) -> Adapter:
    """Call it once, before the workload is imported."""
    adapter: Adapter = import_module(f"kernelwatch.frameworks.{name}_adapter").ADAPTER(arch, on_gpu)
    return adapter


def padded(extent: Any) -> Dim3:
    x, y, z = (*map(int, extent), 1, 1)[:3]
    return x, y, z
