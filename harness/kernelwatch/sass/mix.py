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

# LDS R4, [R2+0x100]        LDS R4, [0x100]
_IMMEDIATE_OFFSET = re.compile(r"[+\[]-?0x[0-9a-f]+\]")
# LDC.64 R2, c[0x4][R0]        LDC.64 R2, c[0x4][0x8]
_FROM_THE_TABLE = re.compile(r"c\[0x4\]\[(\w+)\]")
_PASSES_ASSUMED = 8  # of a loop, for each pass of the one around it


class Mix(Record):
    counts: dict[str, int]  # by class
    shared_loads: int  # LDS and LDSM
    shared_loads_with_offset: int  # an immediate one, which costs no arithmetic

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
        """What the source asked for, as against the compiler's bookkeeping and spills."""
        kinds = [kind for kind in classes.ACCESSES.values() if not kind.startswith("local")]
        kinds += [classes.TMA, classes.LDSM, classes.ATOMICS, *classes.FLOATS]
        return {kind: self.count(kind) for kind in kinds if self.count(kind)} | self.mmas


class LoopMix(Mix):
    start: int  # the address of its first instruction
    depth: int


class Profile(Record):
    whole: Mix
    loops: tuple[LoopMix, ...]  # the innermost ones, the weightiest first

    @property
    def main_loop(self) -> LoopMix | None:
        """None too where the code around outweighs it, as it does the slow path of a sine."""
        if not self.loops:
            return None
        has_mma, work, _ = _importance(self.loops[0])
        around = sum(self.whole.work.values()) - sum(sum(each.work.values()) for each in self.loops)
        return self.loops[0] if has_mma or work >= around else None


class Classified:
    """A function's instructions, each with its class. `outside` is Cubin.called_outside()."""

    def __init__(self, code: Sequence[Instruction], outside: Mapping[int, str]) -> None:
        from kernelwatch.sass.flow import Flow  # a run with nothing to compile is spared networkx

        self.code = code
        flow = Flow(code)
        self.labels = {at: classes.class_of(i) for at, i in enumerate(code) if not i.is_filler}
        self.labels |= dict.fromkeys(address_arithmetic(flow), classes.ADDRESS)
        for at, each in enumerate(code):
            if each.opcode.startswith("CALL.ABS") and self._callee(at, outside) == "__assertfail":
                self.labels[at] = classes.ASSERTS
        loops = [
            (
                LoopMix(**dict(self._mix(members)), start=code[members[0]].address, depth=depth),
                members,
            )
            for depth, members in flow.innermost_loops()
        ]
        loops.sort(key=lambda pair: _importance(pair[0]), reverse=True)
        self.profile = Profile(whole=self._mix(self.labels), loops=tuple(mix for mix, _ in loops))
        self.in_main_loop = frozenset(loops[0][1] if self.profile.main_loop else ())

    def _mix(self, members: Iterable[int]) -> Mix:
        counted = [at for at in members if at in self.labels]
        counts = Counter(self.labels[at] for at in counted)
        shared = [self.code[at] for at in counted if self.code[at].name in ("LDS", "LDSM")]
        return Mix(
            counts={label: counts[label] for label in sorted(counts, key=classes.position)},
            shared_loads=len(shared),
            shared_loads_with_offset=sum(
                bool(_IMMEDIATE_OFFSET.search(i.operands)) for i in shared
            ),
        )

    def _callee(self, call: int, outside: Mapping[int, str]) -> str | None:
        """It is named, as before linking, or its address comes from the driver's table."""
        operand = self.code[call].operands
        if named := re.search(r"`\((\w+)\)", operand):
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
                    return outside.get(0 if "Z" in operand else int(operand, 16))
        return None


def _importance(loop: LoopMix) -> tuple[bool, int, int]:
    """Trip counts are not in the code, so this goes by tensor-core work, nesting and size."""
    return bool(loop.mmas), sum(loop.work.values()) * _PASSES_ASSUMED**loop.depth, loop.total
