"""Cubins from what was compiled elsewhere: PTX, objects, archives and shared libraries."""

import re
from pathlib import Path

from kernelwatch.errors import InputError
from kernelwatch.toolchain.programs import run_program


def ptx_target(ptx: Path) -> str | None:
    found = re.search(
        r"^\s*\.target\s+(sm_\d+[af]?)", ptx.read_text(errors="replace"), re.MULTILINE
    )
    return found[1] if found else None


def assemble(ptx: Path, arch: str, cubin: Path) -> str:
    """Returns ptxas's report."""
    done = run_program("ptxas", "-v", f"-arch={arch}", "-o", str(cubin), str(ptx.absolute()))
    if done.returncode:
        raise InputError(
            f"{ptx} does not assemble for {arch}:\n" + "\n".join(done.stderr.splitlines()[:8]),
            "Correct the PTX, or choose an --arch that its .target allows.",
        )
    return done.stderr


def extract(container: Path, into: Path) -> list[Path]:
    """The cubins embedded in a host binary or fatbin; none if it is neither."""
    run_program("cuobjdump", "--extract-elf", "all", str(container.absolute()), cwd=into)
    return sorted(into.glob("*.cubin"))
