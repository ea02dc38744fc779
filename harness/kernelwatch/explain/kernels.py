"""Pairs the kernels of two binaries, and explains each one that differs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

from kernelwatch.backends.artifacts import LaunchedKernel
from kernelwatch.explain import costly, instructions, overlap, resources
from kernelwatch.explain.diff import sass_diff
from kernelwatch.explain.disassembly import Disassembly, Line, Sources
from kernelwatch.explain.focus import find_focus
from kernelwatch.explain.pair import Pair, cause_at
from kernelwatch.records import Cause, Explanation, MixRow
from kernelwatch.records.pairing import pair_kernels
from kernelwatch.sass import classes
from kernelwatch.sass.mix import WORK, LoopMix, Mix

ALL = "all instructions"
WITH_OFFSET = "shared loads with an immediate offset"
_SPECIFIC = (
    *("bank-conflicts", "coalescing", "constant-reads", "divergence", "async-wait", "generic"),
    *("swap-loop", "atomic-result", "fences", "fp64", "division"),
)
_SURE = 55
_UNROLLING = ("more-unrolled", "less-unrolled")
_FOLLOWING = ("traffic", "addressing", "occupancy", "batching", "read-only")
# Tuning trades these against each other, so only a timing can tell which side is faster.
_TRADED = ("traffic", "occupancy", "more-barriers", "fewer-barriers")
_TRADED_WEIGHT = 49  # too little for a suspect
_disassembly = lru_cache(maxsize=16)(Disassembly)  # the sizes of a variant share their binaries


def explain_kernels(
    before: Sequence[LaunchedKernel], after: Sequence[LaunchedKernel], sources: Sources
) -> Iterator[Explanation]:
    pairing = pair_kernels(before, after)
    for old, new, relation in pairing.pairs:
        explanation = explain(old, new, sources, is_retuned=relation == "retuned")
        if explanation.causes:
            yield explanation
    for kernels, verb, weight in ((pairing.removed, "is gone", -40), (pairing.added, "is new", 40)):
        for kernel in kernels:
            cause = Cause(kind="kernels", text=f"the kernel {kernel.name} {verb}", weight=weight)
            yield Explanation(causes=(cause,))


def explain(
    before: LaunchedKernel, after: LaunchedKernel, sources: Sources, is_retuned: bool = False
) -> Explanation:
    """Explain how a kernel changed. There are no causes if its code and resources are the same."""
    before, after = _with_the_same_assumptions(before, after)
    same_code = before.code.fingerprint == after.code.fingerprint
    if same_code and _launch(before) == _launch(after):
        return Explanation(kernel=after.name)
    old, new = (
        _disassembly(side.cubin, side.code.symbol, side.built_in, read)
        for side, read in zip((before, after), sources, strict=True)
    )
    pair = Pair(before, after, find_focus(old, new), (old, new))
    causes = [*resources.causes(pair), *instructions.causes(pair), *costly.causes(pair)]
    causes += [*overlap.causes(pair), *import_lane_rules()(pair)]
    causes = _with_side_effects_behind(causes)
    if is_retuned:
        causes = [_at_most(_TRADED_WEIGHT, c) if c.kind in _TRADED else c for c in causes]
    diff = sass_diff(old, new)
    if not same_code and not any(cause.weight for cause in causes):
        causes.append(Cause(kind="little", text=_minor_difference(pair, bool(diff))))
    if edited := _first_edited_line(old, new):
        causes = [c if c.file else cause_at(edited, c.kind, c.text, c.weight) for c in causes]
    causes.sort(key=lambda cause: -abs(cause.weight))
    return Explanation(kernel=after.name, causes=tuple(causes), mix=_mix_rows(pair), diff=diff)


def _with_the_same_assumptions(
    before: LaunchedKernel, after: LaunchedKernel
) -> tuple[LaunchedKernel, LaunchedKernel]:
    """Make sure that no guess about the launch passes for a change."""
    if before.is_block_assumed or after.is_block_assumed:
        threads = min(before.threads, after.threads)
        before, after = (replace(side, threads=threads, block=None) for side in (before, after))
    elif not (before.block and after.block):
        shape = (before.block or after.block) if before.threads == after.threads else None
        before, after = replace(before, block=shape), replace(after, block=shape)
    if not (before.arguments and after.arguments):
        before, after = replace(before, arguments=()), replace(after, arguments=())
    return before, after


def _launch(kernel: LaunchedKernel) -> object:
    return kernel.threads, kernel.block, kernel.shared_bytes


def import_lane_rules() -> Callable[[Pair], list[Cause]]:
    """Return the rules that evaluate warps. They need NumPy and networkx, which import slowly."""
    from kernelwatch.explain import accesses, divergence
    from kernelwatch.explain.lanes import evaluated

    def causes(pair: Pair) -> list[Cause]:
        old, new = map(evaluated, (pair.before, pair.after), pair.code)
        return [*accesses.causes(old, new), *divergence.causes(old, new)]

    return causes


def _with_side_effects_behind(causes: list[Cause]) -> list[Cause]:
    """Rank below a specific cause what it tends to bring along, such as another unroll factor."""
    specific = [c.weight for c in causes if c.kind in _SPECIFIC and abs(c.weight) >= _SURE]
    if not specific:
        return causes
    lead = max(specific, key=abs)

    def capped(cause: Cause) -> Cause:
        follows = cause.kind in _UNROLLING or (cause.kind in _FOLLOWING and cause.weight * lead > 0)
        return _at_most(abs(lead) - 1, cause) if follows else cause

    return list(map(capped, causes))


def _at_most(limit: int, cause: Cause) -> Cause:
    return cause.model_copy(update={"weight": max(-limit, min(limit, cause.weight))})


def _first_edited_line(old: Disassembly, new: Disassembly) -> Line | None:
    """Return the place for a cause that has none: an edited line, or else one that does work."""
    own = (entry for entry in new.whole.entries if entry.line.is_in_tree)
    ranked = (
        (
            e.line.identity in old.whole.lines,
            -e.runs,
            e.label.partition(", ")[0] not in WORK,
            e.line,
        )
        for e in own
    )
    return min(ranked, default=(None,))[-1]


def _minor_difference(pair: Pair, has_diff: bool) -> str:
    if pair.whole[0].counts != pair.whole[1].counts:
        return "the instruction mix differs, in no way that is known to cost time"
    if has_diff:
        return "the instruction mix is the same; operands, such as offsets, differ"
    return "the instructions are the same; their order, registers, constants or data differ"


def _counts(mix: Mix) -> dict[str, int]:
    return {ALL: mix.total, **mix.counts, **mix.parts, WITH_OFFSET: mix.shared_loads_with_offset}


def _mix_rows(pair: Pair) -> tuple[MixRow, ...]:
    """Return a row for each class of instruction whose count differs."""
    old, new = map(_counts, pair.whole)
    in_main_loop = pair.focus.is_main_loop and pair.focus.is_loop
    old_loop, new_loop = (_counts(mix) if isinstance(mix, LoopMix) else {} for mix in pair.hot)
    labels = sorted({*pair.whole[0].counts, *pair.whole[1].counts}, key=classes.position)
    rows = []
    for label in (ALL, *labels, *sorted({*pair.whole[0].parts, *pair.whole[1].parts}), WITH_OFFSET):
        whole = old.get(label, 0), new.get(label, 0)
        loop = (old_loop.get(label, 0), new_loop.get(label, 0)) if in_main_loop else None
        differs = whole[0] != whole[1] or (loop and loop[0] != loop[1])
        if differs and label != classes.OTHER:
            rows.append(MixRow(what=label, whole=whole, main_loop=loop))
    return tuple(rows)
