"""Causes that show in the instruction mix. Each states what the binaries show."""

from collections.abc import Iterator, Mapping

from kernelwatch.explain.overlap import batching
from kernelwatch.explain.pair import Pair
from kernelwatch.records import Cause
from kernelwatch.sass import classes, routines
from kernelwatch.sass.mix import LoopMix
from kernelwatch.sass.routines import TRIGONOMETRY

# A copy that only turns async keeps its width, so LDG and LDGSTS are compared as one.
_ACCESSES = (  # the name, its classes, and the weights of a change in width and in amount
    ("global loads", (classes.GLOBAL_LOADS, classes.ASYNC_COPIES), 80, 64),
    ("global stores", (classes.GLOBAL_STORES,), 75, 63),
    ("shared loads", (classes.SHARED_LOADS,), 55, 44),
    ("shared stores", (classes.SHARED_STORES,), 40, 43),
)
_OTHER_WAYS = {  # if one of these appears or disappears, _paths reports it instead
    "global loads": classes.GENERIC_LOADS,
    "global stores": classes.GENERIC_STORES,
    "shared loads": classes.LDSM,
    "shared stores": classes.ASYNC_COPIES,
}
_MUCH_MORE = 1.15
_INSTRUCTION_BYTES = 16
_NAMED_ELSEWHERE = (routines.DIVISION_16, routines.DIVISION_64, routines.DIVERGED)


def causes(pair: Pair) -> Iterator[Cause]:
    for find in (_unrolling, _tensor_cores, _accesses, _read_only, _paths, _calls, _size):
        yield from find(pair)
    yield from _staging(pair)
    yield from _addressing(pair)
    if not pair.unrolling_changed:
        yield from _barriers(pair)
        yield from _length(pair)


def _listed(old: Mapping[str, int], new: Mapping[str, int]) -> str:
    """List the three counts that changed most."""
    changes = {kind: abs(old.get(kind, 0) - new.get(kind, 0)) for kind in (*old, *new)}
    largest = sorted(filter(changes.get, changes), key=lambda kind: -changes[kind])
    return "; ".join(f"{kind} {old.get(kind, 0)} -> {new.get(kind, 0)}" for kind in largest[:3])


def _share(scale: float) -> str:
    return f"{scale:.0f} times the work" if scale > 1 else f"1/{1 / scale:.0f} of the work"


def _for_the_work(pair: Pair) -> str:
    scale = pair.focus.scale
    if 0.6 < scale < 1.5:
        return "" if scale == 1 else f", for {scale:.0%} of the work"
    return f", for {_share(scale)}"


def _growth(pair: Pair, old: float, new: float) -> int:
    """Return 1 if `new` is much more for the same work, -1 if it is much less, or else 0."""
    if old == new:  # then only the scale differs, and the cause about that says so
        return 0
    old *= pair.focus.scale
    if new > old * _MUCH_MORE:
        return 1
    return -1 if new * _MUCH_MORE < old else 0


def _unrolling(pair: Pair) -> Iterator[Cause]:
    focus = pair.focus
    old, new = focus.mixes
    kinds = old.work.keys() & new.work.keys()
    old_work, new_work = ({k: n for k, n in mix.work.items() if k in kinds} for mix in (old, new))
    counts = _listed(old_work, new_work)
    work = f"{_share(focus.scale)} ({counts})" if counts else _share(focus.scale)
    if _is_blown_up(*(mix.total for mix in pair.whole)):
        return  # unrolling that far is no gain, and _size names it
    if pair.unrolling_changed and focus.scale < 1:
        how = "no longer unrolled" if min(new.work.values()) == 1 else "unrolled less"
        text = f"{focus.name} is {how}: a pass does {work}"
        yield Cause(kind="less-unrolled", text=text, weight=85 if focus.scale < 0.4 else 48)
    elif pair.unrolling_changed:
        how = "unrolled further" if isinstance(new, LoopMix) else "unrolled completely"
        text = f"{focus.name} is {how}: a pass does {work}"
        yield Cause(kind="more-unrolled", text=text, weight=-85 if focus.scale > 2.5 else -48)
    elif not 0.25 < focus.scale < 4:  # no unchanged source line proves that it is unrolling
        kind, weight = ("less-unrolled", 45) if focus.scale < 1 else ("more-unrolled", -45)
        yield Cause(kind=kind, text=f"a pass of {focus.name} does {work}", weight=weight)


def _is_blown_up(*totals: int) -> bool:
    """Tell whether code grew or shrank several times over, to or from tens of kilobytes."""
    small, large = sorted(totals)
    return (large >= 4096 and large >= 4 * small) or (large >= 2048 and large >= 16 * small)


def _size(pair: Pair) -> Iterator[Cause]:
    old, new = (mix.total for mix in pair.whole)
    if _is_blown_up(old, new):
        size = max(old, new) * _INSTRUCTION_BYTES // 1024
        text = f"the code size goes from {old:,} to {new:,} instructions"
        if pair.unrolling_changed and (pair.focus.scale > 1) == (new > old):
            text += f", as {pair.hot_name} is unrolled {'further' if new > old else 'less'}"
        text += f"; {size:,} KiB {'strain' if new > old else 'strained'} the instruction cache"
        yield Cause(kind="code-size", text=text, weight=86 if new > old else -86)


def _tensor_cores(pair: Pair) -> Iterator[Cause]:
    old, new = (max(mix.mmas, key=mix.mmas.__getitem__, default=None) for mix in pair.whole)
    if old and not new:
        yield Cause(kind="mma", text=f"the tensor cores are no longer used ({old})", weight=95)
    elif new and not old:
        yield Cause(kind="mma", text=f"the tensor cores are now used ({new})", weight=-95)
    elif old and new and old != new:
        was, now = _mma_size(old), _mma_size(new)
        weight = 0
        if was and now and was != now:
            weight = 83 if now < was else -83
        text = f"the tensor-core instruction goes {old} -> {new}"
        yield Cause(kind="mma", text=text, weight=weight)


def _mma_size(label: str) -> int:
    """Return m * n * k for HGMMA.64x256x16 or HMMA.1688, or 0 if the name has no shape."""
    shape = label.rpartition(".")[2]
    if not shape[0].isdigit():
        return 0
    if "x" in shape:
        m, n, k = map(int, shape.split("x"))
        return m * n * k
    m = 16 if shape.startswith("16") else 8
    return m * 8 * int(shape.removeprefix(f"{m}8") or 0)


def _accesses(pair: Pair) -> Iterator[Cause]:
    for what, kinds, width_weight, amount_weight in _ACCESSES:
        old, new = (mix.bytes_by_width(*kinds) for mix in pair.hot)
        growth, scale = _growth(pair, old.total(), new.total()), pair.focus.scale
        other_before, other_after = pair.counts(_OTHER_WAYS[what])
        replaced = bool(other_before) != bool(other_after)
        if growth and not pair.unrolling_changed and not replaced:
            counts = pair.hot_counts(*kinds)
            moved = f"{old.total()} -> {new.total()} bytes a thread"
            if counts[0] != counts[1]:
                moved = f"{counts[0]} -> {counts[1]} ({moved})"
            text = f"{pair.hot_name}'s {what} go {moved}{_for_the_work(pair)}"
            weight = growth * amount_weight if growth > 0 or pair.focus.is_proven else 0
            yield Cause(kind="traffic", text=text, weight=weight)
        if not (old and new) and pair.focus.is_loop:
            old, new = (mix.bytes_by_width(*kinds) for mix in pair.whole)
            width_weight, scale = width_weight // 2, 1
        if old and new:
            was, now = _main_width(old), _main_width(new)
            if was != now and new[was] < old[was] * scale:
                kind, verb = ("narrower", "narrowed") if now < was else ("wider", "widened")
                text = f"{what} {verb} from {was} to {now} bits"
                weight = width_weight if now < was else -width_weight
                yield Cause(kind=kind, text=text, weight=weight)


def _main_width(bytes_by_width: Mapping[int, int]) -> int:
    """Return the width that carries most bytes, so that the code for a remainder does not count."""
    return max(bytes_by_width, key=lambda bits: (bytes_by_width[bits], bits))


def _read_only(pair: Pair) -> Iterator[Cause]:
    """Report LDG.CONSTANT. Without it, ptxas must assume that a store changes the next load."""
    old, new = (mix.read_only_loads for mix in pair.whole)
    loads = pair.counts(classes.GLOBAL_LOADS)
    tables = {TRIGONOMETRY in mix.calls for mix in pair.whole}  # a sine's table is read-only too
    if all(loads) and bool(old) != bool(new) and len(tables) == 1:
        text = f"global loads are {'now' if new else 'no longer'} read-only (LDG.CONSTANT)"
        text += ", which takes const and __restrict__, or __ldg"
        sign = 1 if old else -1
        reloads = _growth(pair, *pair.hot_counts(classes.GLOBAL_LOADS)) == sign
        batches = batching(pair, 2)
        waits = batches and (batches[1].size < batches[0].size) == bool(old)
        weight = 65 if reloads or waits else 30
        yield Cause(kind="read-only", text=text, weight=sign * weight)


def _paths(pair: Pair) -> Iterator[Cause]:
    """Report that one way of moving data has replaced another."""
    into_shared = {
        classes.TMA: "TMA",
        classes.ASYNC_COPIES: "async copies (LDGSTS)",
        classes.GLOBAL_LOADS: "plain loads (LDG)",
    }
    out_of_shared = {
        classes.LDSM: "LDSM",
        classes.SHARED_LOADS: "LDS",
        classes.GENERIC_LOADS: "generic loads (LD)",
    }
    for kind, subject, ways, weight in (
        ("copies", "global memory is read by", into_shared, 70),
        ("shared-reads", "shared memory is read by", out_of_shared, 68),
    ):
        order = list(ways)  # the fastest first
        old, new = (next((way for way in order if mix.count(way)), None) for mix in pair.whole)
        if old and new and old != new:
            slower = order.index(new) > order.index(old)
            text = f"{subject} {ways[new]}, where it was read by {ways[old]}"
            if classes.GENERIC_LOADS in (old, new):  # a generic load may read any address space
                text = f"{ways[new]} took the place of {ways[old]}"
            yield Cause(kind=kind, text=text, weight=weight if slower else -weight)


def _staging(pair: Pair) -> Iterator[Cause]:
    staged = [mix.count(classes.SHARED_LOADS, classes.LDSM) >= 8 for mix in pair.hot]
    used = [side.shared_bytes > 0 for side in (pair.before, pair.after)]
    if staged == used and used[0] != used[1] and all(pair.hot_counts(classes.GLOBAL_LOADS)):
        text = f"{pair.hot_name} {'now' if used[1] else 'no longer'} works from shared memory"
        yield Cause(kind="staging", text=text, weight=-70 if used[1] else 70)


def _calls(pair: Pair) -> Iterator[Cause]:
    """Report calls that came or went. They weigh little, since their path may never run."""
    old, new = (mix.calls for mix in pair.whole)
    for verb, sign, callees, others, hot in (
        ("now calls", 1, new, old, pair.hot[1]),
        ("no longer calls", -1, old, new, pair.hot[0]),
    ):
        if names := [name for name in callees if name not in (*others, *_NAMED_ELSEWHERE)]:
            in_loop = pair.focus.is_loop and any(name in hot.calls for name in names)
            weight = 52 if in_loop else 46
            if TRIGONOMETRY in names:
                weight = 66  # so that it ranks above the loads of its own table
            text = f"{pair.hot_name if in_loop else 'the kernel'} {verb} {', '.join(names[:3])}"
            yield Cause(kind="calls", text=text, weight=sign * weight)


def _barriers(pair: Pair) -> Iterator[Cause]:
    old, new = pair.hot_counts(classes.BARRIERS)
    whole = pair.counts(classes.BARRIERS)
    text = f"{pair.hot_name}'s barriers go {old} -> {new}{_for_the_work(pair)}"
    if growth := _growth(pair, old, new):
        kind = "more-barriers" if growth > 0 else "fewer-barriers"
        yield Cause(kind=kind, text=text, weight=growth * 50)
    elif whole[1] < whole[0]:
        yield Cause(kind="fewer-barriers", text=f"barriers go {whole[0]} -> {whole[1]}")


def _addressing(pair: Pair) -> Iterator[Cause]:
    old, new = pair.hot
    counts = pair.hot_counts(classes.ADDRESS)
    shares = counts[0] / old.total, counts[1] / new.total
    # Compare it to the work too, or losing other instructions would look like gaining these.
    work = [max(1, sum(mix.work.values())) for mix in pair.hot]
    per_work = counts[0] / work[0], counts[1] / work[1]
    rose = shares[1] > shares[0]
    more, less = per_work[::-1] if rose else per_work
    moved = abs(shares[1] - shares[0]) >= 0.1 and _growth(pair, *counts) == (1 if rose else -1)
    if moved and more > 1.5 * less and max(counts) >= 3:
        text = f"address arithmetic goes from {shares[0]:.0%} to {shares[1]:.0%} of {pair.hot_name}"
        # A few more instructions in a short loop hide behind its loads.
        is_many = abs(counts[1] - counts[0] * pair.focus.scale) >= 6 * max(1, pair.focus.scale)
        weight = (58 if is_many else 45) if pair.focus.is_loop else 28
        yield Cause(kind="addressing", text=text, weight=weight if rose else -weight)
    if min(old.shared_loads, new.shared_loads) >= 4:
        was, now = (mix.shared_loads_with_offset / mix.shared_loads for mix in pair.hot)
        if abs(now - was) >= 0.3:
            text = f"shared loads with an immediate offset go from {was:.0%} to {now:.0%}"
            yield Cause(kind="offsets", text=text, weight=26 if now < was else -26)


def _length(pair: Pair) -> Iterator[Cause]:
    old_loop, new_loop = (side.code.profile.main_loop for side in (pair.before, pair.after))
    if new_loop and not pair.focus.is_loop:
        text = f"there is a new loop, of {new_loop.total} instructions"
        yield Cause(kind="loop", text=text, weight=38)
    elif old_loop and not pair.focus.is_loop:
        text = f"the main loop, of {old_loop.total} instructions, is gone"
        yield Cause(kind="loop", text=text, weight=-38)
    old, new = pair.hot
    totals, asserts = [mix.total for mix in pair.whole], pair.counts(classes.ASSERTS)
    unreached = asserts[0] != asserts[1] and not pair.focus.is_loop  # an assert's call never runs
    growth = _growth(pair, old.total, new.total)
    if _is_blown_up(*totals):
        return
    if growth and not unreached and abs(new.total - old.total * pair.focus.scale) > 2:
        text = f"{pair.hot_name} goes {old.total} -> {new.total} instructions{_for_the_work(pair)}"
        text += f" ({_listed(old.counts, new.counts)})"
        # Twice the code costs more than a small loss of occupancy, which it often brings along.
        is_doubled = max(old.total, new.total) >= 2 * min(old.total, new.total)
        weight = growth * (42 if pair.focus.is_loop else 37 if is_doubled else 22)
        # A shorter pass is no gain if it may be doing less of the work.
        sure = growth > 0 or pair.focus.is_proven
        yield Cause(kind="length", text=text, weight=weight if sure else 0)
    elif pair.focus.is_loop and max(totals) > 1.5 * min(totals):
        rest = totals[0] - old.total, totals[1] - new.total
        if asserts[0] == asserts[1] and pair.focus.scale == 1 and min(rest) > 0:
            text = f"the code outside {pair.hot_name} goes {rest[0]} -> {rest[1]} instructions"
            yield Cause(kind="length", text=text, weight=21 if rest[1] > rest[0] else -21)
