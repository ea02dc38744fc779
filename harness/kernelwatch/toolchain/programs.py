"""Runs the toolkit's programs: nvdisasm, cuobjdump and ptxas."""

import subprocess
from pathlib import Path

from kernelwatch.base import child
from kernelwatch.base.errors import MachineError
from kernelwatch.base.machine_faults import check_exit
from kernelwatch.base.run_process import captured
from kernelwatch.toolchain.locate import find_program

TIME_LIMIT = 600
# nvdisasm builds 50 MB of tables as it starts, and huge pages save a tenth of its time.
_HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}


def run_program(name: str, *args: str, cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
    """Return the output of a program, even if it fails, unless the machine is at fault."""
    environment = _HUGE_PAGES | child.environment()
    try:
        done = captured([find_program(name), *args], cwd, environment, TIME_LIMIT)
    except subprocess.TimeoutExpired:
        cause = f"{name} gave no answer within {TIME_LIMIT} s."
        raise MachineError(cause, "Check the machine's load, and retry.") from None
    check_exit(name, done.returncode, done.stderr)
    return done
