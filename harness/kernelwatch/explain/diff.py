"""A short SASS diff, by source line.

ptxas reorders and renames freely, so a line-by-line diff of two listings is mostly noise. This
one compares them as bags of instructions, without registers and code addresses, and shows what
is left over on each side.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path, PurePosixPath

from kernelwatch.explain.pair import Launched
from kernelwatch.sass import classes
from kernelwatch.sass.cubin import Cubin
from kernelwatch.sass.listing import Instruction, Listing, Place, disassemble
from kernelwatch.sass.mix import Classified
from kernelwatch.suite.cases import SOURCE_SUFFIXES

ReadSource = Callable[[str], str]  # a path in the tree -> its text, or nothing

MOST_LINES = 32
_MOST_OF_A_PLACE = 6  # on each side
# R12.reuse        UR4        !P0        B6        `(.L_x_3)        c[0x4][0x18], an address's slot
_RENAMED = re.compile(r"!?\b(U?R|U?P|B)\d+\b|\.reuse|`\(.*?\)|c\[0x4\]\[\w+\]|\.L_\w+")
# : "r"(address), "l"(source));        an asm statement's instructions belong to its last line
_ASM_OPERANDS = re.compile(r'[:\s]*"(?:[=+]?[a-z]"\(|memory")')
_BOOKKEEPING = (
    *(classes.OTHER, classes.INTEGER, classes.ADDRESS, classes.COMPARISONS),
    *("constant loads", "branches"),
)


@dataclass(frozen=True)
class _Entry:
    instruction: Instruction
    shape: str  # what is compared
    file: str
    line: int
    source: str
    importance: int

    @property
    def place(self) -> tuple[str, str | int]:
        """The same on both sides, however far the line has moved."""
        return self.file, self.source or self.line


def sass_diff(before: Launched, after: Launched, sources: tuple[ReadSource, ReadSource]) -> str:
    """Empty if the instructions are the same, but for their order and registers."""
    old, new = list(_entries(before, sources[0])), list(_entries(after, sources[1]))
    old, new = _unmatched(old, new, lambda entry: (entry.shape, entry.place))
    old, new = _unmatched(old, new, lambda entry: entry.shape)
    places: dict[object, list[tuple[str, _Entry]]] = defaultdict(list)
    for sign, entries in (("-", old), ("+", new)):
        for entry in entries:
            places[entry.place].append((sign, entry))
    lines: list[str] = []
    hidden = 0
    for group in sorted(places.values(), key=_rank, reverse=True):
        hunk = _hunk(group)
        if hidden or len(lines) + len(hunk) > MOST_LINES:
            hidden += len(group)
        else:
            lines += hunk
    return "\n".join(lines + [f"  and {hidden:,} more on other lines"] * bool(hidden))


def _rank(group: list[tuple[str, _Entry]]) -> tuple[int, int]:
    return max(entry.importance for _, entry in group), len(group)


def _unmatched(
    old: list[_Entry], new: list[_Entry], key: Callable[[_Entry], object]
) -> tuple[list[_Entry], list[_Entry]]:
    def surplus(own: list[_Entry], other: list[_Entry]) -> Iterator[_Entry]:
        partners = Counter(map(key, other))
        for entry in own:
            partners[key(entry)] -= 1
            if partners[key(entry)] < 0:
                yield entry

    return list(surplus(old, new)), list(surplus(new, old))


def _hunk(group: list[tuple[str, _Entry]]) -> list[str]:
    last = group[-1][1]
    where = f"{last.file}:{last.line}" if last.file else "no source line"
    lines = [f"@@ {where} @@ {last.source[:100]}".rstrip()]
    for side in "-+":
        alike = defaultdict(list)
        for sign, entry in group:
            if sign == side:
                alike[entry.instruction.opcode].append(entry)
        runs = sorted(alike.values(), key=lambda run: (run[0].importance, len(run)), reverse=True)
        for first, *rest in runs[:_MOST_OF_A_PLACE]:
            text = f"{side} {str(first.instruction).replace('.reuse', '')[:100]}"
            lines.append(f"{text:<56}  // and {len(rest)} more" if rest else text)
        if others := sum(map(len, runs[_MOST_OF_A_PLACE:])):
            lines.append(f"{side} // and {others} of other kinds")
    return lines


@lru_cache(maxsize=8)  # a library's kernels share a cubin
def _listing(cubin: Path, stamp: int) -> Listing:
    return disassemble(cubin, with_lines=True)


def _entries(side: Launched, read: ReadSource) -> Iterator[_Entry]:
    code = _listing(side.cubin, side.cubin.stat().st_mtime_ns).functions[side.code.symbol]
    classified = Classified(code, Cubin(side.cubin.read_bytes()).called_outside())

    @cache
    def lines_of(file: str, own: bool) -> list[str]:
        return (read(file) if own else read_source_file(Path(file))).splitlines()

    @cache
    def place_of(places: tuple[Place, ...]) -> tuple[str, int, str]:
        """The innermost line that is the author's own; failing that, the innermost that tells."""
        found = []
        for file, line in places:
            path = PurePosixPath(file)
            own = bool(side.built_in) and path.is_relative_to(side.built_in)
            name = str(path.relative_to(side.built_in)) if own else file
            source = "".join(lines_of(name, own)[line - 1 : line]).strip()
            rank = (not own, bool(_ASM_OPERANDS.match(source)))
            found.append((rank, (name if own else path.name, line, source)))
        return min(found, key=lambda each: each[0])[1] if found else ("", 0, "")

    for at, label in classified.labels.items():
        instruction = code[at]
        # Moves come and go with the choice of registers, and carry asserts' line numbers.
        if classes.is_move(instruction):
            continue
        file, line, source = place_of(instruction.places)
        yield _Entry(
            instruction=instruction,
            shape=_RENAMED.sub(lambda found: found[1] or "", str(instruction)),
            file=file,
            line=line,
            source=source,
            importance=2 * (label not in _BOOKKEEPING) + (at in classified.in_main_loop),
        )


def read_source_file(path: Path) -> str:
    """A `#line` can name any file, and none but a C++ source may be quoted in an issue."""
    if path.suffix[1:] not in SOURCE_SUFFIXES or not path.is_file():
        return ""
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
