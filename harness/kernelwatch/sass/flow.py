"""A function's basic blocks and its innermost loops."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import networkx as nx

from kernelwatch.sass.listing import Instruction

# @P0 BRA `(.L_x_3)        BRX R4 -0x130 (*"BRANCH_TARGETS .L_x_8,.L_x_9"*)
_LABEL = re.compile(r"\.L_\w+")
# BRA.U UP0, `(.L_x_2)        BRA.DIV UR4, `(.L_x_5)
_OWN_CONDITION = re.compile(r"[^`]*,")
_JUMPS = {"BRA", "BRX", "BRXU", "JMP", "JMX", "JMXU"}
_ENDS = {"EXIT", "RET", "KILL"}
# What a loop that only waits is made of, beside the test itself.
_POLLS = ("SYNCS.PHASECHK", "NANOSLEEP")
_WAITS_AT_MOST = 12  # instructions


class Loop(NamedTuple):
    depth: int  # 1 for one that no other loop holds
    members: list[int]  # positions in the function


class Flow:
    """Its nodes are the blocks, each a range of positions in `code`."""

    def __init__(self, code: Sequence[Instruction]) -> None:
        self.code = code
        labelled = {label: at for at, each in enumerate(code) for label in each.labels}
        leaving = {at + 1 for at, each in enumerate(code) if each.name in _JUMPS | _ENDS}
        starts = sorted({0, len(code), *labelled.values(), *leaving})
        blocks = {start: range(start, end) for start, end in pairwise(starts)}
        self.graph: nx.DiGraph[range] = nx.DiGraph()
        self.graph.add_nodes_from(blocks.values())
        for block in blocks.values():
            last = code[block[-1]]
            jumps = last.name in _JUMPS
            targets = [labelled.get(each) for each in _LABEL.findall(last.operands) if jumps]
            may_stay = last.guard or (last.name == "BRA" and _OWN_CONDITION.match(last.operands))
            if may_stay or last.name not in _JUMPS | _ENDS:
                targets.append(block.stop)
            self.graph.add_edges_from((block, blocks[at]) for at in targets if at in blocks)

    def innermost_loops(self) -> list[Loop]:
        """In the order of the code. A loop that only waits is part of the one around it.

        A backward branch alone makes no loop, since ptxas moves rare paths to the function's end.
        """
        return sorted(self._within(self.graph, 1), key=lambda loop: loop.members[0])

    def _within(self, graph: "nx.DiGraph[range]", depth: int) -> Iterator[Loop]:
        for blocks in nx.strongly_connected_components(graph):
            body = nx.DiGraph(graph.subgraph(blocks))
            members = sorted(at for block in blocks for at in block)
            if not body.edges or self._only_waits(members):
                continue
            entered = [b for b in blocks if not blocks.issuperset(self.graph.predecessors(b))]
            head = min(entered or blocks, key=lambda block: block.start)
            body.remove_edges_from(list(body.in_edges(head)))
            yield from list(self._within(body, depth + 1)) or [Loop(depth, members)]

    def _only_waits(self, members: list[int]) -> bool:
        opcodes = [self.code[at].opcode for at in members if not self.code[at].is_filler]
        polls = any(each.startswith(_POLLS) for each in opcodes)
        return len(opcodes) <= 1 or (polls and len(opcodes) <= _WAITS_AT_MOST)
