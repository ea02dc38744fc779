"""nvdisasm's listing of a cubin."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from kernelwatch.toolchain.programs import run_program

#     .target	sm_90a
#     .headerflags	@"EF_CUDA_ACCELERATORS EF_CUDA_SM90 ..."        (the same, from CUDA 12)
_TARGET = re.compile(r"\.target\s+(sm_\d+[af]?)|(EF_CUDA_ACCELERATORS )?EF_CUDA_SM(\d+)")
#     .section	.text.tile_copy,"ax",@progbits
_SECTION = re.compile(r"\s*\.section\s+\.text\.([^,\s]+)")
#     /*0150*/   @!P0 LDGSTS.E.BYPASS.128 [R3], desc[UR4][R4.64] ;
_INSTRUCTION = re.compile(r"\s*/\*[0-9a-f]+\*/\s+(?:@!?\w+\s+)?(.*?)\s*;")


@dataclass(frozen=True)
class Listing:
    arch: str
    instructions: dict[str, list[str]]  # by function, without address and predicate


def disassemble(cubin: Path) -> Listing:
    """Raises ValueError if nvdisasm cannot read the file."""
    done = run_program("nvdisasm", "--print-code", str(cubin))
    target = _TARGET.search(done.stdout)
    if done.returncode or not target:
        raise ValueError(done.stderr.strip() or "it holds no code")
    instructions = defaultdict(list)
    function = ""
    for line in done.stdout.splitlines():
        if found := _INSTRUCTION.match(line):
            instructions[function].append(found[1])
        elif found := _SECTION.match(line):
            function = found[1]
    arch = target[1] or f"sm_{target[3]}{'a' if target[2] else ''}"
    return Listing(arch, dict(instructions))
