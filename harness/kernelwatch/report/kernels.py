"""The table of `inspect`."""

from collections.abc import Sequence

from tabulate import tabulate

from kernelwatch.records import Kernel


class Inspected(Kernel):
    arch: str
    threads_per_block: int
    fingerprint: str  # of the machine code alone, since there is no workload


def kernel_table(kernels: Sequence[Inspected]) -> str:
    head = ["kernel", "arch", "registers", "spill st/ld", "stack", "shared", "block", "occupancy"]
    rows = [
        [
            each.name if len(each.name) <= 48 else f"{each.name[:45]}...",
            each.arch,
            each.registers,
            _spills(each),
            f"{each.stack_bytes} B",
            f"{each.shared_bytes} B",
            each.threads_per_block,
            _occupancy(each),
        ]
        for each in kernels
    ]
    notes = []
    for each in kernels:
        where = f"{each.name} on {each.arch}"
        notes += [f"{where}: hazard {hazard.code}: {hazard.message}" for hazard in each.hazards]
        told = {hazard.message for hazard in each.hazards}
        notes += [f"{where}: ptxas: {line}" for line in each.advisories if line not in told]
    return "\n".join([tabulate(rows, head), *notes])


def _spills(kernel: Kernel) -> str:
    if kernel.spill_store_bytes is None:
        return "unknown"
    return f"{kernel.spill_store_bytes}/{kernel.spill_load_bytes} B"


def _occupancy(kernel: Kernel) -> str:
    found = kernel.occupancy
    return (
        f"{found.warps_per_sm / found.max_warps_per_sm:.0%}: {found.blocks_per_sm} blocks/SM, "
        f"limited by {found.limited_by.replace('_', ' ')}"
    )
