"""The registers of the sampled warps at one point of a kernel, and how operands read them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, NamedTuple

from kernelwatch.sass.warp import values
from kernelwatch.sass.warp.inputs import SHARED_WINDOW, Inputs
from kernelwatch.sass.warp.values import FALSE, TRUE, ZERO, Mask, Predicate, Sources, Spread, Value

# c[0x0][0x210]        c[0x3][R4+0x10]        c[0x0][RZ]
CONSTANT = re.compile(r"c\[0x([0-9a-f]+)\] ?\[(.*)\]")
_REGISTER = re.compile(r"(U?R)(\d+)")
_NUMBER = re.compile(r"-?0x[0-9a-f]+")
# R2.64        R7.X4        R2.U32        UR4        -0x100
_TERM = re.compile(r"(U?R\w+)(?:\.(?:64|U32))?(?:\.X(\d+))?(?:\.(?:64|U32))?")
_REAL_ADDRESSES = 1 << 25  # no pointer's high word reaches this
_UNSET = values.varying(["a register that was not traced"])
_UNSET_PREDICATE = values.undecided(_UNSET)
_FIXED = {"PT": TRUE, "UPT": TRUE, "!PT": FALSE, "!UPT": FALSE, "": TRUE}


@lru_cache(maxsize=4096)
def high_half(operand: str) -> str:
    """Return the operand that holds the upper 32 bits of a 64-bit one."""
    if _NUMBER.fullmatch(operand):
        return hex(int(operand, 16) >> 32)
    if CONSTANT.search(operand):
        return re.sub(r"0x([0-9a-f]+)\]$", lambda m: f"{int(m[1], 16) + 4:#x}]", operand)
    return _REGISTER.sub(lambda match: f"{match[1]}{int(match[2]) + 1}", operand)


class Guard(NamedTuple):
    test: Predicate
    is_negated: bool


@dataclass
class Registers:
    inputs: Inputs
    active: Mask  # the lanes that may be here
    words: dict[str, Value]
    predicates: dict[str, Predicate]
    # One bit for each side of a branch that an unknown part of the lanes took to get here.
    divergent: int = 0
    because: Sources = frozenset()  # what decided the latest branch that could not be followed
    # The guard of the running instruction, and what the latest guarded write put in each register.
    # Under the same guard that is the register's whole value, whatever the other lanes hold.
    guard: Guard | None = None
    guarded: dict[str, tuple[Guard, Value]] = field(default_factory=dict)

    def taking(self, active: Mask) -> "Registers":
        """Return a copy for the lanes that take one side of a branch."""
        words, predicates = dict(self.words), dict(self.predicates)
        return Registers(self.inputs, active, words, predicates, self.divergent, self.because)

    def word(self, operand: str) -> Value:
        if self.guard and (value := self._written_under(self.guard, operand)):
            return value
        if value := self.words.get(operand):
            return value
        if operand in ("RZ", "URZ", "0x0"):
            return ZERO
        if _NUMBER.fullmatch(operand):
            return values.constant(int(operand, 16))
        if operand[0] in "-~":
            return (values.negate if operand[0] == "-" else values.invert)(self.word(operand[1:]))
        if CONSTANT.fullmatch(operand):
            return self.constant(operand)
        if operand.startswith("SR"):
            return self.inputs.special(operand)
        if _REGISTER.fullmatch(operand):
            return _UNSET
        # What is left is a part of a register, as in R4.H1 and |R4|, a float or a symbol.
        if whole := _REGISTER.search(operand) or CONSTANT.search(operand):
            return values.opaque(self.word(whole[0]), why="floating-point arithmetic")
        return values.uniform(["a variable's address" if "(" in operand else "a constant"])

    def set_guard(self, operand: str) -> Predicate:
        """Begin an instruction with this guard, such as !P0, and return the guard's value."""
        test = self.predicates.get(operand.lstrip("!"))
        self.guard = Guard(test, operand[0] == "!") if test else None
        return self.predicate(operand)

    def _written_under(self, guard: Guard, name: str) -> Value | None:
        earlier, value = self.guarded.get(name, (None, None))
        is_same = earlier and earlier.test is guard.test and earlier.is_negated == guard.is_negated
        return value if is_same else None

    def write(self, name: str, value: Value, where: Predicate) -> None:
        """Set a register in the lanes for which the running instruction's guard holds."""
        old = self.words.get(name)
        if self.guard:
            old = (
                self._written_under(Guard(self.guard.test, not self.guard.is_negated), name) or old
            )
            self.guarded[name] = self.guard, value
        elif self.guarded:
            self.guarded.pop(name, None)
        if old and where is not TRUE:
            value = values.select(where, value, old, self.active)
        self.words[name] = value

    def constant(self, operand: str, size: int = 4, skip: int = 0) -> Value:
        """Read `size` bytes of a constant operand, after skipping `skip`."""
        if not (match := CONSTANT.fullmatch(operand)):
            return values.varying(["constant memory"])
        index = self.address(match[2])
        if (offset := values.as_number(index)) is not None:
            return self.inputs.constant(int(match[1], 16), offset + skip, size)
        return (values.uniform if values.is_uniform(index) else values.varying)([values.DATA])

    def address(self, terms: str) -> Value:
        """Return the low 32 bits of what stands between an operand's brackets."""
        total = ZERO
        for term in terms.split("+"):
            if match := _TERM.fullmatch(term):
                value = self.word(match[1])
                value = (
                    values.multiply(value, values.constant(int(match[2]))) if match[2] else value
                )
            else:
                value = self.word(term)
            total = values.add(total, value)
        return total

    def memory_of(self, terms: str) -> Literal["shared", "global", "generic"]:
        """Tell from its high word which memory a generic address is in, where all lanes agree."""
        wide = [m[1] for t in terms.split("+") if ".U32" not in t and (m := _TERM.fullmatch(t))]
        high = values.as_number(self.word(high_half(wide[0]))) if len(wide) == 1 else None
        if high == SHARED_WINDOW:
            return "shared"
        return "global" if high and high < _REAL_ADDRESSES else "generic"

    def predicate(self, operand: str) -> Predicate:
        if found := _FIXED.get(operand) or self.predicates.get(operand):
            return found
        return ~self.predicate(operand[1:]) if operand[0] == "!" else _UNSET_PREDICATE

    def forget(self, names: Iterable[str], unknown: Value) -> None:
        test = values.undecided(unknown)
        self.guarded.clear()
        for name in names:
            if "P" in name:
                self.predicates[name] = test
            elif name != "RZ":
                self.words[name] = unknown

    def merge(self, other: "Registers") -> None:
        """Take in the lanes that reach the same point by another path."""
        because, active = self.because | other.because, self.active | other.active
        from_here = values.known(self.active)
        if (self.active & other.active).any():
            spread = Spread.UNIFORM if self.divergent == other.divergent else Spread.VARYING
            from_here = Predicate(self.active, self.active & ~other.active, spread, because)
        for name, theirs in other.words.items():
            # A register that one path never set is not read by the lanes that took that path.
            if (ours := self.words.setdefault(name, theirs)) is not theirs:
                self.words[name] = values.select(from_here, ours, theirs, active)
        for name, their_test in other.predicates.items():
            if (our_test := self.predicates.setdefault(name, their_test)) is not their_test:
                self.predicates[name] = values.choose(from_here, our_test, their_test)
        self.active, self.because, self.guarded = active, because, {}
        self.divergent &= other.divergent
