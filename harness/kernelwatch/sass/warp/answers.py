"""The evaluator's answer for each memory instruction and each branch of a kernel."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kernelwatch.sass.flow import Flow
from kernelwatch.sass.listing import Instruction
from kernelwatch.sass.warp import costs, values
from kernelwatch.sass.warp.costs import Operation, Space
from kernelwatch.sass.warp.inputs import Inputs
from kernelwatch.sass.warp.values import DATA, Mask, Sources, Spread, Value
from kernelwatch.sass.warp.walk import Decision, Request, Walk

_NOT_REACHED = "no sampled warp reaches it"
_IN_A_CALLEE = "it is in a called function"
_MOST_SOURCES = 3


class Figures(NamedTuple):
    """The means over an instruction's requests, in wavefronts, sectors or distinct addresses."""

    least: float
    most: float  # above `least` where the alignment of the warp's first address is unknown
    ideal: float
    ways: int  # the worst bank conflict
    lanes: float  # that are active
    share: float  # of the sampled warps that run it
    may_be_fewer: bool  # an unknown part of the lanes is active, so these are upper bounds


class Access(NamedTuple):
    at: int  # the instruction's position
    space: Space
    operation: Operation
    figures: Figures | None = None
    unknown: str = ""  # why there are no figures
    sources: Sources = frozenset()  # the unknown things that its address depends on

    @property
    def is_reached(self) -> bool:
        return self.unknown != _NOT_REACHED


class Branch(NamedTuple):
    at: int
    splits: float | None  # the share of the warps that reach it whose lanes go both ways
    parts_warps: bool = False  # some warps go one way as a whole, and some the other
    unknown: str = ""


class Answers(NamedTuple):
    accesses: list[Access]
    branches: list[Branch]


def evaluate(flow: Flow, inputs: Inputs) -> Answers:
    walk, counter = Walk(flow, inputs), _Counter()
    accesses = [
        access
        for at, instruction in enumerate(flow.code)
        if costs.addresses_of(instruction) and not instruction.is_filler
        for access in _accesses(at, instruction, walk, counter)
    ]
    decided = {at: [later] for at, later in walk.later_decisions.items()} | walk.decisions
    return Answers(accesses, [_branch(at, decided[at]) for at in sorted(decided)])


def _depends_on(sources: Sources) -> str:
    names = [DATA] if DATA in sources else sorted(sources - {values.STRIDE})[:_MOST_SOURCES]
    return f"depends on {' and '.join(names) or 'an unknown value'}"


def _accesses(
    at: int, instruction: Instruction, walk: Walk, counter: "_Counter"
) -> Iterator[Access]:
    later = [walk.later_requests[at]] if at in walk.later_requests else []
    requests = walk.requests.get(at) or later
    memories = {request.memory for request in requests}
    for index, (space, operation) in enumerate(costs.TOUCHES[instruction.name]):
        if len(memories) == 1:
            space = requests[0].memory or space
        addresses = [request.addresses[index] for request in requests]
        # The first passes of a loop do not stand for later ones that follow data.
        addresses += (a for r in later if DATA in values.sources_of(a := r.addresses[index]))
        access = Access(at, space, operation, sources=values.sources_of(*addresses))
        unreached = access._replace(unknown=_NOT_REACHED)
        if space == "generic":
            yield access._replace(unknown="a generic address may be in any memory")
        elif not requests:
            yield access._replace(unknown=_IN_A_CALLEE) if instruction.subroutine else unreached
        elif any(address.lanes is None for address in addresses):
            yield access._replace(unknown=f"the address {_depends_on(access.sources)}")
        elif figures := counter.figures(instruction, space, addresses, requests):
            if instruction.name == "LDGSTS" and figures.share:
                figures = counter.of_a_copy(instruction, figures, index, requests)
            is_run = figures.share > 0  # an ldmatrix may leave out all of the active lanes
            yield access._replace(figures=figures) if is_run else unreached
        else:
            yield access._replace(unknown="several lanes update one address")


class _Sums(NamedTuple):
    """The sums over the warps that take part in one request."""

    least: int
    most: int
    ideal: int
    lanes: int
    warps: int
    ways: int


class _Counter:
    """Costs requests. Most of a kernel's differ only by an offset, and are costed once."""

    def __init__(self) -> None:
        self._seen: dict[object, _Sums | None] = {}
        self._copies: dict[object, costs.Counts] = {}

    def of_a_copy(
        self, instruction: Instruction, figures: Figures, index: int, requests: Sequence[Request]
    ) -> Figures:
        """Correct the figures of a `cp.async`, where both of its addresses are known."""
        bypasses, costed = ".BYPASS" in instruction.opcode, []
        for request in requests:
            shared, source = request.addresses
            is_aligned = values.zeros_of(shared) >= 7 if bypasses else index == 0
            if shared.lanes is None or source.lanes is None or not is_aligned:
                return figures
            # No cost changes if all lanes move by whole lines.
            to, start = (
                x - (x[:, :1] & ~np.uint32(127)) + (1 << 31) for x in (shared.lanes, source.lanes)
            )
            zeros, active = min(7, values.zeros_of(source)), request.active
            key = instruction.opcode, zeros, to.tobytes(), start.tobytes(), active.tobytes()
            if key not in self._copies:
                self._copies[key] = _costed_copy(instruction, to, start, zeros, active)
            costed.append(self._copies[key][index])
        least, most = np.concatenate(costed, axis=1).mean(axis=1)
        return figures._replace(least=float(least), most=float(most))

    def figures(
        self,
        instruction: Instruction,
        space: Space,
        addresses: Sequence[Value],
        requests: Sequence[Request],
    ) -> Figures | None:
        each = []
        for address, request in zip(addresses, requests, strict=False):
            if not (sums := self._sums(instruction, space, address, request.active)):
                return None
            each.append(sums)
        least, most, ideal, lanes, warps, _ = map(sum, zip(*each, strict=True))
        share = warps / len(requests) / len(requests[0].active)
        warps, may_be_fewer = warps or 1, any(request.may_be_fewer for request in requests)
        means = least / warps, most / warps, max(1, ideal / warps)
        return Figures(*means, max(s.ways for s in each), lanes / warps, share, may_be_fewer)

    def _sums(
        self, instruction: Instruction, space: Space, address: Value, active: Mask
    ) -> _Sums | None:
        assert address.lanes is not None
        # No cost changes if all lanes move by whole sectors. The offset avoids a wrap-around.
        lanes = address.lanes - (address.lanes[:, :1] & np.uint32(~31 & values.WORD)) + (1 << 31)
        zeros = min(5, values.zeros_of(address))
        key = instruction.opcode, space, zeros, lanes.shape, lanes.tobytes(), active.tobytes()
        if key not in self._seen:
            self._seen[key] = _costed(instruction, space, lanes.astype(np.int64), zeros, active)
        return self._seen[key]


def _costed(
    instruction: Instruction, space: Space, lanes: costs.Counts, zeros: int, active: Mask
) -> _Sums | None:
    """Cost one request at each alignment that its unknown term allows.

    Return None for a shared atomic whose lanes meet at an address: their order is not modelled.
    """
    width, used = costs.bytes_of(instruction), costs.lanes_with_an_address(instruction, active)
    runs = used.any(axis=1)
    used, addresses = used[runs], np.broadcast_to(lanes // width * width, used.shape)[runs]
    if not len(used):
        return _Sums(0, 0, 0, 0, 0, 1)
    is_shared_atomic = space == "shared" and instruction.name.startswith("ATOM")
    if is_shared_atomic and (costs.distinct(addresses, used) < used.sum(axis=1)).any():
        return None
    period = {"global": costs.SECTOR, "shared": 4}.get(space, 1)
    offsets = np.arange(0, period, max(1 << zeros, width))
    moved = (addresses + offsets[:, None, None]).reshape(-1, used.shape[1])
    repeated = np.tile(used, (len(offsets), 1))
    if space == "shared":
        cost = costs.wavefronts(moved, repeated, width, may_pair=instruction.name in ("LDS", "LD"))
    elif space == "global":
        cost = costs.sectors(moved, repeated, width)
    else:
        cost = costs.constant_reads(moved, repeated)
    actual = cost.actual.reshape(len(offsets), -1)
    totals = actual.min(axis=0), actual.max(axis=0), cost.ideal[: len(used)], active[runs]
    least, most, ideal, lanes_active = (int(total.sum()) for total in totals)
    return _Sums(least, most, ideal, lanes_active, len(used), int(cost.ways.max()))


def _costed_copy(
    instruction: Instruction, to: values.Words, start: values.Words, zeros: int, active: Mask
) -> costs.Counts:
    """Return each warp's least and most cost over the source's alignments, for each memory."""
    runs = active.any(axis=1)
    shared, source = (np.broadcast_to(x, active.shape)[runs].astype(np.int64) for x in (to, start))
    if ".BYPASS" in instruction.opcode:
        offsets = range(0, 128, max(16, 1 << zeros))
        each = np.array([costs.bypassing_copy(shared, source + o, active[runs]) for o in offsets])
    else:
        width = costs.bytes_of(instruction)
        each = np.array([[costs.cached_copy(shared, source, active[runs], width)]])
    return np.stack([each.min(axis=0), each.max(axis=0)], axis=1)


def _branch(at: int, decisions: Sequence[Decision]) -> Branch:
    reached = split = 0
    parts_warps = False
    for taken, active in decisions:
        if taken.spread is not Spread.UNIFORM and (active & taken.may & ~taken.must).any():
            return Branch(at, None, unknown=f"the condition {_depends_on(taken.sources)}")
        goes, stays = (active & taken.must).any(axis=1), (active & ~taken.may).any(axis=1)
        reached += int(active.any(axis=1).sum())
        split += int((goes & stays).sum())
        parts_warps |= bool((goes & ~stays).any() and (stays & ~goes).any())
    return Branch(at, split / reached, parts_warps)
