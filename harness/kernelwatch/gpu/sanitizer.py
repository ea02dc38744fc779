"""compute-sanitizer's report of a crash, as one sentence."""

import re
from pathlib import Path, PurePosixPath

from kernelwatch.errors import MachineError
from kernelwatch.sass.listing import plain_path
from kernelwatch.toolchain.locate import find_program

# ========= Invalid __global__ read of size 16 bytes
_ACCESS = re.compile(r"Invalid (?:__(\w+)__ )?(read|write|atomic) of size (\d+) bytes?")
# =========     Access to 0x7f0c0e001004 is misaligned
_WHY = re.compile(r"(?:Access|Address) .*? is (misaligned|out of bounds)")
# =========     at shift+0x70 in /tree/kernels/shift/shift.cu:5
# =========         Device Frame: shift+0x60 in /tree/kernels/shift/shift.cu:9
_FRAME = re.compile(r"^=+ +(?:at|Device Frame:) ?.*? in (.+):(\d+)$", re.MULTILINE)
# =========     by thread (0,0,0) in block (3,0,0)
_THREAD = re.compile(r"by (thread \(.*?\) in block \(.*?\))")
# An error is a line, and then indented ones, of which the first says where.
_ERROR = re.compile(r"^=+ (\S.*)\n(=+ {2,}at .*\n(?:=+ {2,}.*\n?)*)", re.MULTILINE)


def command(log: Path) -> list[str] | None:
    """What to run the worker under; None if compute-sanitizer is not installed."""
    try:
        program = find_program("compute-sanitizer")
    except MachineError:
        return None
    return [
        *(str(program), "--tool=memcheck", "--print-limit=1", "--report-api-errors=no"),
        *("--show-backtrace=device", "--strip-paths=no", "--log-file", str(log).replace("%", "%%")),
    ]


def diagnosis(report: str, tree: str) -> str | None:
    """The first error's kind, source line and thread. `tree` is where the binary was built."""
    if not (error := _ERROR.search(report)):
        return None
    title, details = error.groups()
    what = title[0].lower() + title[1:].rstrip(".")
    if access := _ACCESS.match(title):
        why = _WHY.search(details)
        action = " ".join(filter(None, (access[1], access[2])))
        what = f"a {action} of {access[3]} bytes is {why[1] if why else 'invalid'}"
    frames = [(PurePosixPath(plain_path(file)), line) for file, line in _FRAME.findall(details)]
    own = [f"{f.relative_to(tree)}:{line}" for f, line in frames if tree and f.is_relative_to(tree)]
    places = own or [f"{file.name}:{line}" for file, line in frames]
    thread = _THREAD.search(details)
    where = f" at {places[0]}" if places else ""
    return f"{what}{where}{f', in {thread[1]}' if thread else ''}"[:400]
