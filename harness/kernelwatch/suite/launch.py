"""What a workload returns. It only describes, so it needs no GPU."""

import inspect
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from kernelwatch.suite.baselines import CublasGemm, DeviceCopy

Array = NDArray[Any]
Extent = SupportsIndex | Sequence[SupportsIndex]
SEED = 1


def _whole_numbers(what: str, extent: Any, least: int = 1) -> tuple[int, ...]:
    try:
        numbers = tuple(map(operator.index, extent if np.ndim(extent) else [extent]))
    except (TypeError, ValueError):
        raise TypeError(f"{what} takes whole numbers, not {extent!r}; divide with //") from None
    if not numbers or min(numbers) < least:
        raise ValueError(f"{what} must be at least {least}, not {extent!r}")
    return numbers


def three_dimensions(what: str, extent: Extent) -> tuple[int, int, int]:
    numbers = _whole_numbers(what, extent)
    if len(numbers) > 3:
        raise ValueError(f"{what} has at most three dimensions, not {extent!r}")
    x, y, z = (*numbers, 1, 1)[:3]
    return x, y, z


def by_kernel(value: Any) -> dict[str, Any]:
    """Part of a kernel's name -> its value. Every name holds the empty text."""
    if isinstance(value, Mapping):
        return {str(name): each for name, each in value.items()}
    return {} if value is None else {"": value}


def is_inexact(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "fc" or "float" in dtype.name  # by name for ml_dtypes' bfloat16 and kin


class Buffer:
    """Device memory that the harness owns. The kernel gets its address.

    `init` is an array, a scalar, or a function that returns one, given a seeded NumPy
    generator if it takes an argument. `offset` misaligns the address by that many elements.
    """

    is_input: ClassVar[bool] = False  # the reference is given it
    is_output: ClassVar[bool] = False  # it is checked against the reference
    is_restored: ClassVar[bool] = False  # before every launch

    def __init__(
        self,
        shape: Extent,
        dtype: DTypeLike = "float32",
        *,
        init: ArrayLike | Callable[..., ArrayLike] | None = None,
        offset: int = 0,
    ) -> None:
        self.shape = _whole_numbers("a buffer's shape", shape)
        self.dtype = np.dtype(dtype)
        self.init = init
        (self.offset,) = _whole_numbers("offset", offset, least=0)
        if self.dtype.kind not in "biu" and not is_inexact(self.dtype):
            raise TypeError(f"a buffer holds numbers, not {self.dtype}")
        if init is not None and self.is_output and not self.is_input:
            raise TypeError("an Output is poisoned and takes no init=; use InOut")

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def initial(self, position: int) -> Array:
        """Its contents before a launch: the same every time for the argument at `position`."""
        random = np.random.default_rng([SEED, position])
        if self.init is None:
            return self._default(random)
        made = self.init
        if callable(made):
            made = made(random) if inspect.signature(made).parameters else made()
        data = np.asarray(made).astype(self.dtype)
        if data.size == math.prod(self.shape):
            return np.ascontiguousarray(data).reshape(self.shape)
        if data.ndim:
            raise ValueError(f"init= gave shape {data.shape} for a buffer of shape {self.shape}")
        return np.full(self.shape, data, self.dtype)

    def _default(self, random: np.random.Generator) -> Array:
        if not is_inexact(self.dtype):
            top = 2 if self.dtype.kind == "b" else 100
            return random.integers(top, size=self.shape, dtype=np.uint8).astype(self.dtype)

        def uniform() -> Array:
            drawn: Array = random.random(self.shape, "f8" if self.dtype.itemsize >= 8 else "f4")
            drawn *= 2  # in place, since new pages cost more than the numbers do
            drawn -= 1
            return drawn

        data = uniform() + 1j * uniform() if self.dtype.kind == "c" else uniform()
        return data.astype(self.dtype, copy=False)


class Input(Buffer):
    """Read by the kernel. Seeded random: floats in [-1, 1), integers in [0, 100)."""

    is_input = True


class Output(Buffer):
    """Written in full by the kernel. Poisoned first, so that a missed element shows."""

    is_output = True

    def _default(self, random: np.random.Generator) -> Array:
        poison = 0xFF if is_inexact(self.dtype) else 0xA5  # a NaN; an unlikely integer
        return np.full(self.nbytes, poison, np.uint8).view(self.dtype).reshape(self.shape)


class InOut(Buffer):
    """Read and written. Filled as an Input, and restored before each launch."""

    is_input = is_output = is_restored = True


class Scratch(Buffer):
    """Workspace that is not checked. Zeros by default, restored before each launch."""

    is_restored = True

    def _default(self, random: np.random.Generator) -> Array:
        return np.zeros(self.shape, self.dtype)


@dataclass(frozen=True)
class Launch:
    """One launch of a kernel, and how to tell that it was right. See docs/kernels.md.

    A family's launcher chooses its own geometry, as does a `call`, which is given `args` and then
    the stream. There, `block` and `dynamic_smem` serve occupancy alone, and each may map parts of
    kernel names to values.
    """

    grid: Extent | None = None
    block: Extent | Mapping[str, Extent] | None = None
    args: Sequence[Buffer | np.generic] = ()
    _: KW_ONLY
    reference: Callable[..., Any] | None = None
    check: Callable[..., Any] | None = None
    rtol: float | None = None
    atol: float | None = None
    bytes: float | None = None
    flops: float | None = None
    dynamic_smem: int | Mapping[str, int] = 0
    cluster: Extent | None = None
    timeout: float = 10.0
    warm_l2: bool = False
    baseline: DeviceCopy | CublasGemm | None = None
    call: Callable[..., Any] | None = None

    def __post_init__(self) -> None:
        self._check_geometry()
        for position, argument in enumerate(self.args):
            if not isinstance(argument, Buffer | np.generic):
                raise TypeError(
                    f"args[{position}] is a {type(argument).__name__}; pass a buffer such as "
                    "Input(n, 'float32'), or a scalar with a fixed width such as np.int32(n)"
                )
        if self.call is not None and not callable(self.call):
            raise TypeError("call= takes a function of the arguments and the stream")
        given = [function for function in (self.reference, self.check) if function is not None]
        if len(given) != 1 or not callable(given[0]):
            raise TypeError("give one function, reference= or check=: unchecked work is not timed")
        if not any(buffer.is_output for buffer in self.buffers.values()):
            raise ValueError("args has no Output or InOut, so there is nothing to check")
        for name in ("bytes", "flops", "timeout"):
            value = getattr(self, name)
            if (value is not None or name == "timeout") and not 0 < value < math.inf:
                raise ValueError(f"{name} must be a positive number, not {value!r}")
        if isinstance(self.baseline, DeviceCopy | CublasGemm):
            self.baseline.operands(self.buffers)
        elif self.baseline is not None:
            raise TypeError(f"baseline= takes DeviceCopy() or CublasGemm(), not {self.baseline!r}")

    def _check_geometry(self) -> None:
        grid = None if self.grid is None else three_dimensions("grid", self.grid)
        for size in by_kernel(self.dynamic_smem).values():
            _whole_numbers("dynamic_smem", size, least=0)
        for block in by_kernel(self.block).values():
            if math.prod(three_dimensions("block", block)) > 1024:
                raise ValueError(f"block={block} is over the limit of 1024 threads")
        if self.cluster is not None and grid:
            cluster = three_dimensions("cluster", self.cluster)
            if any(blocks % step for blocks, step in zip(grid, cluster, strict=True)):
                raise ValueError(f"grid={self.grid} is not a multiple of cluster={self.cluster}")

    @property
    def buffers(self) -> dict[int, Buffer]:
        """By position in `args`."""
        return {at: arg for at, arg in enumerate(self.args) if isinstance(arg, Buffer)}
