"""How many blocks of a kernel fit on one multiprocessor, with the largest shared carve-out."""

from kernelwatch.architectures import MULTIPROCESSORS, number
from kernelwatch.records import Limit, Occupancy

_WARP = 32
_PARTITIONS = 4
_REGISTERS_PER_PARTITION = 16384
REGISTER_STEP = 8  # a thread's registers are allocated in eights


def _round_up(value: int, step: int) -> int:
    return -(-value // step) * step


def register_steps(registers: int) -> int:
    return -(-registers // REGISTER_STEP)


def reserved_shared_bytes(arch: str) -> int:
    """What the driver keeps of every block's shared memory."""
    return 1024 if number(arch) >= 80 else 0


def shared_limit(arch: str) -> int:
    """The most shared memory that one block can ask for."""
    return MULTIPROCESSORS[number(arch)].shared_kib * 1024 - reserved_shared_bytes(arch)


def occupancy(arch: str, threads: int, registers: int, shared_bytes: int) -> Occupancy:
    sm = MULTIPROCESSORS[number(arch)]
    warps = -(-threads // _WARP)
    # In the order that names the limit on a tie: what no edit to the kernel can lift comes first.
    limits: dict[Limit, int] = {"warps": sm.warps // warps, "blocks": sm.blocks}
    granule = 128 if number(arch) >= 80 else 256
    if taken := _round_up(shared_bytes + reserved_shared_bytes(arch), granule):
        limits["shared_memory"] = sm.shared_kib * 1024 // taken
    if per_warp := register_steps(registers) * REGISTER_STEP * _WARP:
        limits["registers"] = _REGISTERS_PER_PARTITION // per_warp * _PARTITIONS // warps
    limit = min(limits, key=limits.__getitem__)
    return Occupancy(
        blocks_per_sm=limits[limit],
        warps_per_sm=limits[limit] * warps,
        max_warps_per_sm=sm.warps,
        limited_by=limit,
    )
