"""Follows the sampled warps through a kernel, and notes each address and each branch's condition.

Blocks are visited in the order of `Flow.body`. Lanes part at a branch, and are merged again where
their paths meet. A branch whose condition is unknown sends the lanes both ways.

A loop's first passes are run one by one. If it goes on, whatever changes from pass to pass is
made unknown until one pass stands for all the rest, which gives the registers after the loop.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import count
from typing import NamedTuple

from kernelwatch.base.grouping import grouped
from kernelwatch.sass.flow import Flow, Loop, is_jump
from kernelwatch.sass.operands import operands_of
from kernelwatch.sass.warp import values
from kernelwatch.sass.warp.arithmetic import is_predicate
from kernelwatch.sass.warp.costs import TOUCHES, Space, addresses_of
from kernelwatch.sass.warp.execute import Step, brackets
from kernelwatch.sass.warp.inputs import Inputs
from kernelwatch.sass.warp.registers import Registers
from kernelwatch.sass.warp.values import FALSE, TRUE, Mask, Predicate, Spread, Unknown, Value

_MOST_PASSES, _FEWEST_PASSES = 10, 2  # ten cover a tree reduction over 1,024 threads
_STEPS_FOR_PASSES = 240  # a longer loop gets fewer passes
# Nested loops multiply the work. Past this many steps for each instruction, and the allowance,
# every loop gets a single pass, so that the time stays linear in the size of the kernel.
_STEPS_EACH, _ALLOWANCE = 16, 10_000
_PASS = frozenset(["the pass of a loop"])
_ANY_PASS = Predicate(TRUE.may, FALSE.may, Spread.UNIFORM, _PASS)
_RETURNED = values.varying(["the result of a call"])
_RETURN_REGISTERS = [f"R{n}" for n in range(4, 16)]


class Request(NamedTuple):
    """One execution of a memory instruction by the sampled warps."""

    addresses: list[Value]  # one for each memory that it touches
    active: Mask
    may_be_fewer: bool  # which of those lanes take part is not known
    memory: Space | None = None  # that a generic instruction's address is in


class Decision(NamedTuple):
    """One execution of a conditional branch."""

    taken: Predicate
    active: Mask


class Walk:
    def __init__(self, flow: Flow, inputs: Inputs) -> None:
        self.requests: dict[int, list[Request]] = defaultdict(list)  # by position
        self.decisions: dict[int, list[Decision]] = defaultdict(list)
        # From the pass that stands for all the later ones of a loop
        self.later_requests: dict[int, Request] = {}
        self.later_decisions: dict[int, Decision] = {}
        self._flow, self._code = flow, flow.code
        self._steps: dict[range, list[tuple[int, Step, Sequence[str]]]] = {}
        self._left = _ALLOWANCE + _STEPS_EACH * len(flow.code)
        self._sides = count()
        self._waiting = {flow.blocks[0]: Registers(inputs, inputs.active, {}, {})}
        self._run(flow.body, is_sample=True)

    def _run(self, body: Sequence[range | Loop], is_sample: bool) -> None:
        for item in body:
            if isinstance(item, Loop):
                self._loop(item, is_sample)
            elif registers := self._waiting.pop(item, None):
                self._block(item, registers, is_sample)

    def _loop(self, loop: Loop, is_sample: bool) -> None:
        passes = min(_MOST_PASSES, max(_FEWEST_PASSES, _STEPS_FOR_PASSES // len(loop.members)))
        if loop.head not in self._waiting:  # it is not reached, or is entered in its middle
            self._run(loop.body, is_sample)
        for _ in range(passes if is_sample else 0):
            if loop.head in self._waiting and self._left > 0:
                self._run(loop.body, is_sample)
        start, loosened = self._waiting.pop(loop.head, None), set[str]()
        while start:
            if is_last := self._left <= 0:
                start.forget(self._written(loop.members), values.varying(_PASS))
            self._waiting[loop.head] = start.taking(start.active)
            self._run(loop.body, is_sample=False)
            end = self._waiting.pop(loop.head, None)
            if not end or is_last or not _loosen(start, end, loosened):
                return

    def _written(self, positions: Iterable[int]) -> set[str]:
        """Return the registers and predicates that the instructions at these positions write."""
        all_operands = (operands_of(self._code[at]) for at in positions)
        return {name for each in all_operands for name in (*each.results, *each.predicates)}

    def _block(self, block: range, registers: Registers, is_sample: bool) -> None:
        if block not in self._steps:
            code = ((at, self._code[at]) for at in block if not self._code[at].is_filler)
            self._steps[block] = [(at, Step(i), addresses_of(i)) for at, i in code]
        self._left -= len(block)
        for at, step, addresses in self._steps[block]:
            guard = registers.set_guard(step.guard)
            if addresses and (request := _request(step, addresses, registers, guard)):
                if is_sample:
                    self.requests[at].append(request)
                else:
                    self.later_requests[at] = request
            if step.name == "CALL" and not is_jump(self._code[at]):
                self._call(at, registers)
            else:
                step.run(registers, guard)
        self._leave(block, registers, is_sample)

    def _call(self, at: int, registers: Registers) -> None:
        """Step over a call. Any register that is read afterwards was kept, or holds the result."""
        callee = self._code[at].target
        if callee in self._written_by:
            registers.forget(self._written_by[callee], _RETURNED)
        elif ".ABS" in self._code[at].opcode:
            registers.forget(_RETURN_REGISTERS, _RETURNED)
        else:
            registers.forget([*registers.words, *registers.predicates], _RETURNED)

    @cached_property
    def _written_by(self) -> dict[str, set[str]]:
        """What each subroutine writes. One that calls others may write what any of them does."""
        members = grouped(range(len(self._code)), lambda at: self._code[at].subroutine)
        written = {name: self._written(members[name]) for name in members if name}
        by_any = set[str]().union(*written.values())
        calling = {i.subroutine for i in self._code if i.name == "CALL"}
        return {name: by_any if name in calling else written[name] for name in written}

    def _leave(self, block: range, registers: Registers, is_sample: bool) -> None:
        """Send the lanes on to the blocks that follow."""
        last, targets = self._code[block[-1]], self._flow.targets[block]
        following = self._flow.blocks.get(block.stop)
        if last.opcode == "BPT.TRAP" and not last.guard:
            return
        if last.is_filler or not (is_jump(last) or last.name in ("EXIT", "RET", "KILL")):
            self._send(following, registers)
            return
        taken = registers.predicate(last.guard[1:])
        first = last.operands.replace(",", " ").partition(" ")[0]
        if ".DIV" in last.opcode:  # the slow path for a warp that is not converged
            taken = FALSE
        elif is_predicate(first):  # a second condition, as in @P0 EXIT P1
            taken = values.both(taken, registers.predicate(first))
        if taken.spread is Spread.VARYING and self._is_loop_bound(block, taken):
            taken = taken._replace(spread=Spread.BOUNDS)
        if len(targets) > 1:  # a jump table
            taken = values.both(taken, values.undecided(registers.word(first)))
        ways = [(target, taken) for target in targets]
        if taken is TRUE:
            self._send(targets[0] if targets else None, registers)
            return
        if taken is not FALSE:
            decision = Decision(taken, registers.active)
            if is_sample:
                self.decisions[block[-1]].append(decision)
            else:
                self.later_decisions[block[-1]] = decision
        if following and self._flow.graph.has_edge(block, following):
            ways.append((following, ~taken))
        for target, test in ways:
            if (active := registers.active & test.may).any():
                side = registers.taking(active)
                if not test.is_exact and (active & ~test.must).any():
                    side.because = test.sources
                    if test.spread is Spread.VARYING:
                        side.divergent |= 1 << next(self._sides)
                self._send(target, side)

    def _is_loop_bound(self, block: range, taken: Predicate) -> bool:
        """Tell whether a branch tests a count of passes, which the compiler got by dividing.

        Its lanes agree as those of `i < n` do. Such branches share a line with the loop's own.
        """
        is_from_arguments = taken.sources.isdisjoint((values.DATA, values.STRIDE))
        return is_from_arguments and (self._code[block[-1]].places or block) in self._loop_ends

    @cached_property
    def _loop_ends(self) -> set[object]:
        """The source line of each branch that begins another pass, or else its block."""
        graph = self._flow.graph
        heads = ((loop.head, set(loop.members)) for loop in self._flow.loops)
        ends = (b for head, inside in heads for b in graph.predecessors(head) if b.start in inside)
        return {self._code[block[-1]].places or block for block in ends}

    def _send(self, block: range | None, registers: Registers) -> None:
        if block and (there := self._waiting.setdefault(block, registers)) is not registers:
            there.merge(registers)


def _request(
    step: Step, operands: Sequence[str], registers: Registers, guard: Predicate
) -> Request | None:
    active = registers.active if guard is TRUE else registers.active & guard.may
    if guard is not TRUE and not active.any():
        return None
    may_be_fewer = bool(registers.divergent) or guard.spread is Spread.VARYING
    if step.name == "LDGSTS" and is_predicate(step.sources[-1]):  # where false, it writes zeros
        copies = registers.predicate(step.sources[-1])
        may_be_fewer |= copies.spread is Spread.VARYING or bool((active & ~copies.may).any())
    addresses = [registers.address(brackets(operand)) for operand in operands]
    is_generic = TOUCHES[step.name][0][0] == "generic"
    memory = registers.memory_of(brackets(operands[0])) if is_generic else None
    return Request(addresses, active, may_be_fewer, memory)


def _loosen(start: Registers, end: Registers, loosened: set[str]) -> bool:
    """Make the start of a pass cover its end too, and tell whether that changed it.

    `loosened` collects the registers that have been given an unknown term of their own.
    """
    has_changed = False
    for name, new in end.words.items():
        old = start.words.get(name)
        if old is None or old is new or old.lanes is None:  # if unset, a pass sets it before use
            continue
        joined = values.select(_ANY_PASS, old, new, end.active)
        if joined.lanes is not None:
            if joined.unknown is old.unknown:
                continue
            if name in loosened:
                if values.zeros_of(joined) >= values.zeros_of(old):
                    continue
                joined = Value(joined.lanes, Unknown(values.sources_of(joined)))
        loosened.add(name)
        start.words[name], has_changed = joined, True
    for name, new_test in end.predicates.items():
        old_test = start.predicates.get(name, new_test)
        if old_test is not new_test:
            test = values.choose(_ANY_PASS, old_test, new_test)
            is_same = (test.may == old_test.may).all() and (test.must == old_test.must).all()
            if not is_same or test.spread > old_test.spread:
                start.predicates[name], has_changed = test, True
    if end.divergent & ~start.divergent and not start.divergent:
        start.divergent, has_changed = end.divergent, True
    return has_changed
