"""Causes that show in the instruction mix. Each states what the binaries show."""

from collections.abc import Iterator, Mapping

from kernelwatch.explain.pair import Pair
from kernelwatch.records import Cause
from kernelwatch.sass import classes
from kernelwatch.sass.mix import Mix

# A copy that only turns async keeps its width, so LDG and LDGSTS are compared as one.
_WIDTHS = (
    ("global loads", (classes.GLOBAL_LOADS, classes.ASYNC_COPIES), 80),
    ("global stores", (classes.GLOBAL_STORES,), 75),
    ("shared loads", (classes.SHARED_LOADS,), 55),
    ("shared stores", (classes.SHARED_STORES,), 40),
)
_COSTLY = (  # what is named when it appears in, or leaves, the code that runs most
    ("fp64", "FP64", "double-precision arithmetic", 82),
    ("atomics", classes.ATOMICS, "atomics", 65),
    ("calls", classes.CALLS, "function calls, such as a division's", 52),
)
_SAME_FACTOR = 1.3  # the most that two kinds of work may differ in how much they grew
_MUCH_LONGER = 1.15


def causes(pair: Pair) -> Iterator[Cause]:
    unrolling = _unrolling(pair)
    if unrolling:
        yield unrolling
    for find in (_tensor_cores, _widths, _paths, _costly, _addressing):
        yield from find(pair)
    if not unrolling:
        yield from _barriers(pair)
        yield from _length(pair)


def _listed(work: Mapping[str, int], other: Mapping[str, int]) -> str:
    largest = sorted(
        {**work, **other}, key=lambda kind: -abs(work.get(kind, 0) - other.get(kind, 0))
    )
    return ", ".join(f"{kind} {work.get(kind, 0)} -> {other.get(kind, 0)}" for kind in largest[:3])


def _shrunk_by(more: Mix, less: Mix) -> float:
    """The one factor by which every kind of work shrank, or 1."""
    counts = [more.work.get(kind, 0) / count for kind, count in less.work.items()]
    # Rolled up, adjacent accesses no longer merge into wide ones, so bytes tell the factor.
    amounts = [
        more.bytes_by_width(kind).total() / moved
        if (moved := less.bytes_by_width(kind).total())
        else count
        for kind, count in zip(less.work, counts, strict=True)
    ]
    left_outside = sum(n for kind, n in more.work.items() if kind not in less.work)
    if not counts or min(counts) < 2 or left_outside * 4 > sum(more.work.values()):
        return 1
    return next((min(f) for f in (amounts, counts) if min(f) * _SAME_FACTOR >= max(f)), 1)


def _unrolling(pair: Pair) -> Cause | None:
    old_loop, new_loop = pair.before.code.profile.main_loop, pair.after.code.profile.main_loop
    old, new = old_loop or pair.whole[0], new_loop or pair.whole[1]
    work = _listed(old.work, new.work)
    if new_loop and (factor := _shrunk_by(old, new)) >= 2:
        how = "no longer unrolled" if min(new.work.values()) == 1 else "unrolled less"
        text = f"the main loop is {how}: a pass does 1/{factor:.0f} of the work ({work})"
        return Cause(kind="less-unrolled", text=text, weight=85)
    if old_loop and (factor := _shrunk_by(new, old)) >= 2:
        how = "unrolled further" if new_loop else "unrolled completely"
        text = f"the main loop is {how}: a pass does {factor:.0f} times the work ({work})"
        return Cause(kind="more-unrolled", text=text, weight=-85)
    return None


def _tensor_cores(pair: Pair) -> Iterator[Cause]:
    old, new = (max(mix.mmas, key=mix.mmas.__getitem__, default=None) for mix in pair.whole)
    if old and not new:
        yield Cause(kind="mma", text=f"the tensor cores are no longer used ({old})", weight=95)
    elif new and not old:
        yield Cause(kind="mma", text=f"the tensor cores are now used ({new})", weight=-95)
    elif old and new and old != new:
        counts = pair.hot[0].mmas.get(old, 0), pair.hot[1].mmas.get(new, 0)
        text = f"{pair.hot_name} multiplies by {counts[1]} {new}, where it had {counts[0]} {old}"
        sizes = _mma_size(old), _mma_size(new)
        yield Cause(
            kind="mma", text=text, weight=83 * ((sizes[1] < sizes[0]) - (sizes[1] > sizes[0]))
        )


def _mma_size(label: str) -> int:
    """m * n * k, from HGMMA.64x256x16 or HMMA.1688."""
    shape = label.partition(".")[2]
    if "x" in shape:
        m, n, k = map(int, shape.split("x"))
        return m * n * k
    m = 16 if shape.startswith("16") else 8
    return m * 8 * int(shape.removeprefix(f"{m}8") or 0)


def _widths(pair: Pair) -> Iterator[Cause]:
    for what, kinds, weight in _WIDTHS:
        in_loops = pair.loops and all(mix.count(*kinds) for mix in pair.loops)
        moved = [mix.bytes_by_width(*kinds) for mix in (pair.hot if in_loops else pair.whole)]
        if not all(moved):
            continue
        if pair.loops and not in_loops:
            weight //= 2
        # The width that carries most bytes, so that the handling of a remainder does not count.
        old, new = (max(each, key=lambda bits: (each[bits], bits)) for each in moved)
        if new < old:
            text = f"{what} narrowed from {old} to {new} bits"
            yield Cause(kind="narrower", text=text, weight=weight)
        elif new > old:
            yield Cause(
                kind="wider", text=f"{what} widened from {old} to {new} bits", weight=-weight
            )


def _paths(pair: Pair) -> Iterator[Cause]:
    """One way of moving data has taken the place of another."""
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
            if classes.GENERIC_LOADS in (old, new):  # which may read any space
                text = f"{ways[new]} took the place of {ways[old]}"
            yield Cause(kind=kind, text=text, weight=weight if slower else -weight)


def _costly(pair: Pair) -> Iterator[Cause]:
    for kind, label, words, weight in _COSTLY:
        old, new = pair.hot_counts(label)
        if bool(old) != bool(new):
            text = (
                f"{pair.hot_name} {'now has' if new else 'no longer has'} {words} ({old} -> {new})"
            )
            yield Cause(kind=kind, text=text, weight=weight if new else -weight)


def _barriers(pair: Pair) -> Iterator[Cause]:
    old, new = pair.hot_counts(classes.BARRIERS)
    text = f"{pair.hot_name}'s barriers go {old} -> {new}"
    if new > old:
        yield Cause(kind="more-barriers", text=text, weight=50)
    elif new < old:
        yield Cause(kind="fewer-barriers", text=text, weight=-50)
    elif (whole := pair.counts(classes.BARRIERS))[1] < whole[0]:
        yield Cause(kind="fewer-barriers", text=f"barriers go {whole[0]} -> {whole[1]}")


def _addressing(pair: Pair) -> Iterator[Cause]:
    old, new = pair.hot
    counts = pair.hot_counts(classes.ADDRESS)
    shares = counts[0] / old.total, counts[1] / new.total
    # For the work done too, or losing other instructions would look like gaining these.
    loads = [
        count / max(1, sum(mix.work.values())) for count, mix in zip(counts, pair.hot, strict=True)
    ]
    rose = shares[1] > shares[0]
    more, less = loads[::-1] if rose else loads
    if abs(shares[1] - shares[0]) >= 0.1 and more > 1.5 * less and max(counts) >= 3:
        text = f"address arithmetic goes from {shares[0]:.0%} to {shares[1]:.0%} of {pair.hot_name}"
        weight = 58 if pair.loops else 28
        yield Cause(kind="addressing", text=text, weight=weight if rose else -weight)
    if min(old.shared_loads, new.shared_loads) >= 4:
        was, now = (mix.shared_loads_with_offset / mix.shared_loads for mix in pair.hot)
        if abs(now - was) >= 0.3:
            text = f"shared loads with an immediate offset go from {was:.0%} to {now:.0%}"
            yield Cause(kind="offsets", text=text, weight=26 if now < was else -26)


def _length(pair: Pair) -> Iterator[Cause]:
    old_loop, new_loop = pair.before.code.profile.main_loop, pair.after.code.profile.main_loop
    if new_loop and not old_loop:
        text = f"there is a new loop, of {new_loop.total} instructions"
        yield Cause(kind="loop", text=text, weight=38)
    elif old_loop and not new_loop:
        text = f"the main loop, of {old_loop.total} instructions, is gone"
        yield Cause(kind="loop", text=text, weight=-38)
    old, new = pair.hot
    asserts = pair.counts(classes.ASSERTS)
    unreached = asserts[0] != asserts[1] and not pair.loops  # most of an assert never runs
    if not unreached and max(old.total, new.total) >= _MUCH_LONGER * min(old.total, new.total) + 2:
        named = [mix.counts for mix in pair.hot]
        changed = [{k: n for k, n in a.items() if b.get(k) != n} for a, b in (named, named[::-1])]
        text = f"{pair.hot_name} goes {old.total} -> {new.total} instructions ({_listed(*changed)})"
        weight = 42 if pair.loops else 22
        longer = new.total > old.total
        yield Cause(
            kind="longer" if longer else "shorter", text=text, weight=weight if longer else -weight
        )
