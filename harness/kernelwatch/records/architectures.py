"""GPU architectures: their names, and what one multiprocessor of each holds."""

import re
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple


class Multiprocessor(NamedTuple):
    warps: int
    blocks: int
    shared_kib: int


REGISTER_STEP = 8  # a thread's registers are allocated in eights
MULTIPROCESSORS = {
    75: Multiprocessor(warps=32, blocks=16, shared_kib=64),
    80: Multiprocessor(warps=64, blocks=32, shared_kib=164),
    86: Multiprocessor(warps=48, blocks=16, shared_kib=100),
    87: Multiprocessor(warps=48, blocks=16, shared_kib=164),
    89: Multiprocessor(warps=48, blocks=24, shared_kib=100),
    90: Multiprocessor(warps=64, blocks=32, shared_kib=228),
    100: Multiprocessor(warps=64, blocks=32, shared_kib=228),
    103: Multiprocessor(warps=64, blocks=32, shared_kib=228),
    110: Multiprocessor(warps=48, blocks=24, shared_kib=228),
    120: Multiprocessor(warps=48, blocks=24, shared_kib=100),
    121: Multiprocessor(warps=48, blocks=24, shared_kib=100),
}


def chip_of(arch: str) -> str:
    """Return the architecture without its suffix, so that sm_90a gives sm_90."""
    return arch.rstrip("af")


@cache
def number(arch: str) -> int:
    """Return 90 for both sm_90 and sm_90a."""
    return int(chip_of(arch).removeprefix("sm_"))


def checked(arch: str) -> str:
    """Return `arch`, or raise ValueError if it is not a supported architecture."""
    if not re.fullmatch(r"sm_[1-9]\d+[af]?", arch) or number(arch) not in MULTIPROCESSORS:
        known = ", ".join(f"sm_{version}" for version in MULTIPROCESSORS)
        raise ValueError(f"'{arch}' is not one of {known} (a suffix, as in sm_90a, is allowed)")
    return arch


def in_order(archs: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(archs), key=lambda arch: (number(arch), arch)))


def native(archs: Iterable[str], gpu_arch: str) -> str | None:
    """Return the one of `archs` that the GPU runs. sm_90a is preferred to sm_90."""
    return max((arch for arch in archs if number(arch) == number(gpu_arch)), default=None)


def watched(
    default: tuple[str, ...], declared: tuple[str, ...] | None, gpu_arch: str | None
) -> tuple[str, ...]:
    """Return the architectures that a variant declares, or the default, plus the runner's.

    The runner's is left out only where the declared list shows that the variant cannot be built
    for it: every entry is newer than the GPU, or tied to other GPUs by a suffix.
    """
    archs = declared or default
    if gpu_arch is None or native(archs, gpu_arch):
        return in_order(archs)
    older = [arch for arch in archs if arch[-1].isdigit() and number(arch) < number(gpu_arch)]
    return in_order((*archs, gpu_arch) if declared is None or older else archs)


def register_steps(registers: int) -> int:
    """Return how many allocation steps a thread's registers take, rounding up."""
    return (registers + REGISTER_STEP - 1) // REGISTER_STEP
