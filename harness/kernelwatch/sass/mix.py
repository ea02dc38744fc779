"""What a kernel's instructions do, over the whole and in each innermost loop.

The counts are static: each instruction counts once, however often it runs.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from kernelwatch.records import Record
from kernelwatch.sass import classes
from kernelwatch.sass.addresses import address_arithmetic
from kernelwatch.sass.listing import Instruction
from kernelwatch.sass.names import short_name

# LDS R4, [R2+0x100]        LDS R4, [0x100]
_IMMEDIATE_OFFSET = re.compile(r"[+\[]-?0x[0-9a-f]+\]")
# LDC.64 R2, c[0x4][R0]        LDC.64 R2, c[0x4][0x8]
_FROM_THE_TABLE = re.compile(r"c\[0x4\]\[(\w+)\]")
TRIGONOMETRY = "a full-range sine or cosine"  # it is inlined, but reads a table that has a name
_CALLEES = {"vprintf": "printf", "__cudart_i2opi_f": TRIGONOMETRY, "__cudart_i2opi_d": TRIGONOMETRY}
# What the source asks for, as against the compiler's bookkeeping and spills. MMAs count too.
WORK = (
    *(kind for kind in classes.ACCESSES.values() if not kind.startswith("local")),
    *(classes.TMA, classes.LDSM, classes.ATOMICS, *classes.FLOATS),
)
_PASSES_ASSUMED = 8  # of a loop, for each pass of the one around it


class Mix(Record):
    counts: dict[str, int]  # by class
    shared_loads: int  # LDS and LDSM
    shared_loads_with_offset: int  # an immediate one, which costs no arithmetic
    read_only_loads: int  # LDG.CONSTANT
    calls: dict[str, int]  # by callee, asserts aside

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    def count(self, *kinds: str) -> int:
        """Of every width."""
        return sum(n for label, n in self.counts.items() if label.partition(", ")[0] in kinds)

    def bytes_by_width(self, *kinds: str) -> Counter[int]:
        """Bits -> the bytes that a thread moves at that width."""
        moved: Counter[int] = Counter()
        for label, count in self.counts.items():
            kind, _, width = label.partition(", ")
            if kind in kinds and width:
                bits = int(width.removesuffix("-bit"))
                moved[bits] += count * bits // 8
        return moved

    @property
    def mmas(self) -> dict[str, int]:
        return {label: n for label, n in self.counts.items() if classes.is_mma(label)}

    @property
    def work(self) -> dict[str, int]:
        return {kind: self.count(kind) for kind in WORK if self.count(kind)} | self.mmas


class LoopMix(Mix):
    start: int  # the address of its first instruction
    depth: int


class Profile(Record):
    whole: Mix
    loops: tuple[LoopMix, ...]  # the innermost ones, the weightiest first
    has_main_loop: bool  # not if the code around outweighs it, as it does a sine's slow path

    @property
    def main_loop(self) -> LoopMix | None:
        return self.loops[0] if self.has_main_loop else None


class Classified:
    """A function's instructions, each with its class. `table` is Cubin.address_table()."""

    def __init__(self, code: Sequence[Instruction], table: Mapping[int, str]) -> None:
        from kernelwatch.sass.flow import Flow  # a run with nothing to compile is spared networkx

        self.code = code
        flow = Flow(code)
        self.labels = {at: classes.class_of(i) for at, i in enumerate(code) if not i.is_filler}
        self.labels |= dict.fromkeys(address_arithmetic(flow), classes.ADDRESS)
        self._callees = {}
        for at, each in enumerate(code):
            if each.name == "CALL" and (callee := self._callee(at, table)):
                if callee == "__assertfail":
                    self.labels[at] = classes.ASSERTS
                else:
                    self._callees[at] = _CALLEES.get(callee) or short_name(callee, 60)
            elif _CALLEES.get(_from_table(each, table)) == TRIGONOMETRY:
                self._callees[at] = TRIGONOMETRY
        loops = [
            (
                LoopMix(**dict(self._mix(members)), start=code[members[0]].address, depth=depth),
                members,
            )
            for depth, members in flow.innermost_loops()
        ]
        loops.sort(key=lambda pair: _importance(pair[0]), reverse=True)
        self.loop_members = [members for _, members in loops]
        looping = {at for members in self.loop_members for at in members}
        around = self._mix(
            at for at in self.labels if at not in looping and not code[at].subroutine
        )
        has_mma, work, _ = _importance(loops[0][0]) if loops else (False, -1, 0)
        has_main_loop = has_mma or work >= sum(around.work.values())
        self.in_main_loop = frozenset(self.loop_members[0] if has_main_loop else ())
        self.profile = Profile(
            whole=self._mix(self.labels),
            loops=tuple(mix for mix, _ in loops),
            has_main_loop=has_main_loop,
        )

    def _mix(self, members: Iterable[int]) -> Mix:
        counted = [at for at in members if at in self.labels]
        counts = Counter(self.labels[at] for at in counted)
        shared = [self.code[at] for at in counted if self.code[at].name in ("LDS", "LDSM")]
        return Mix(
            counts={label: counts[label] for label in sorted(counts, key=classes.position)},
            read_only_loads=sum(".CONSTANT" in self.code[at].opcode for at in counted),
            calls=Counter(self._callees[at] for at in counted if at in self._callees),
            shared_loads=len(shared),
            shared_loads_with_offset=sum(
                bool(_IMMEDIATE_OFFSET.search(i.operands)) for i in shared
            ),
        )

    def _callee(self, call: int, table: Mapping[int, str]) -> str | None:
        """It is named, or its address comes from the driver's table."""
        operand = self.code[call].operands
        if named := re.search(r"`\((?:\S*\$)?(\w+)\)", operand):
            return named[1]
        in_table = False
        for each in reversed(self.code[:call]):
            if each.operands.startswith(f"{operand},"):
                if loaded := _FROM_THE_TABLE.search(each.operands):
                    operand, in_table = loaded[1], True
                elif classes.is_move(each):
                    operand = each.operands.rpartition(", ")[2]
                else:
                    return None
                if in_table and re.fullmatch(r"0x[0-9a-f]+|U?RZ", operand):
                    return table.get(0 if "Z" in operand else int(operand, 16))
        return None


def _from_table(instruction: Instruction, table: Mapping[int, str]) -> str:
    slot = _FROM_THE_TABLE.search(instruction.operands)
    return table.get(int(slot[1], 16), "") if slot and slot[1].startswith("0x") else ""


def _importance(loop: LoopMix) -> tuple[bool, int, int]:
    """Trip counts are not in the code, so this goes by tensor-core work, nesting and size."""
    return bool(loop.mmas), sum(loop.work.values()) * _PASSES_ASSUMED**loop.depth, loop.total
