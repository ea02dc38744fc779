"""Faults that show in a binary before it runs. A correct kernel has none."""

from collections.abc import Iterator

from kernelwatch.records import Hazard
from kernelwatch.sass.occupancy import shared_limit

# DEPBAR.LE SB0, 0x0                        is cp.async.wait_group
# ARRIVES.LDGSTSBAR.64.TRANSCNT [UR4]       is cp.async.mbarrier.arrive
_AWAITS_COPIES = ("DEPBAR.LE SB0", "ARRIVES.LDGSTSBAR")


def in_code(instructions: list[str], advisories: tuple[str, ...]) -> Iterator[Hazard]:
    copies = any(each.startswith("LDGSTS") for each in instructions)
    if copies and not any(each.startswith(_AWAITS_COPIES) for each in instructions):
        yield Hazard(
            code="async-copy-never-awaited",
            message="cp.async (LDGSTS) is issued, with neither a wait nor an mbarrier arrival",
        )
    for advisory in advisories:
        if "wgmma" in advisory and "serialized" in advisory:
            yield Hazard(code="wgmma-serialized", message=advisory)
            break


def in_launch(arch: str, shared_bytes: int) -> Iterator[Hazard]:
    if shared_bytes > (limit := shared_limit(arch)):
        yield Hazard(
            code="shared-memory-over-limit",
            message=f"{shared_bytes:,} bytes of shared memory; a block on {arch} gets {limit:,}",
        )
