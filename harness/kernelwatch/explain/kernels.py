"""The kernels of two binaries -> an explanation for each that differs."""

from collections.abc import Iterator, Sequence

from kernelwatch.explain import instructions, resources
from kernelwatch.explain.diff import ReadSource, sass_diff
from kernelwatch.explain.pair import Launched, Pair
from kernelwatch.records import Cause, Explanation, MixRow, paired
from kernelwatch.sass import classes
from kernelwatch.sass.mix import Mix

ALL = "all instructions"
WITH_OFFSET = "shared loads with an immediate offset"


def explain_kernels(
    before: Sequence[Launched], after: Sequence[Launched], sources: tuple[ReadSource, ReadSource]
) -> Iterator[Explanation]:
    pairs = paired(before, after)
    for old, new in pairs:
        found = explain(Pair(old, new), sources)
        if found.causes:
            yield found
    for verb, weight, kernels, kept in (
        ("is gone", -40, before, [old for old, _ in pairs]),
        ("is new", 40, after, [new for _, new in pairs]),
    ):
        for each in (kernel for kernel in kernels if kernel not in kept):
            cause = Cause(kind="kernels", text=f"the kernel {each.name} {verb}", weight=weight)
            yield Explanation(causes=(cause,))


def explain(pair: Pair, sources: tuple[ReadSource, ReadSource]) -> Explanation:
    """With no causes if the code and its resources are the same."""
    causes = [*resources.causes(pair), *instructions.causes(pair)]
    diff, rows = "", _mix_rows(pair)
    if pair.before.code.fingerprint != pair.after.code.fingerprint:
        diff = sass_diff(pair.before, pair.after, sources)
        if not any(cause.weight for cause in causes):
            causes.append(Cause(kind="little", text=_how_little(bool(diff), bool(rows))))
    causes.sort(key=lambda cause: -abs(cause.weight))
    return Explanation(kernel=pair.after.name, causes=tuple(causes), mix=rows, diff=diff)


def _how_little(has_diff: bool, has_rows: bool) -> str:
    if has_rows:
        return "the instruction mix differs only slightly"
    if has_diff:
        return "the instruction mix is the same; operands, such as offsets, differ"
    return "the instructions are the same; their order, registers, constants or data differ"


def _counts(mix: Mix) -> dict[str, int]:
    return {ALL: mix.total, **mix.counts, WITH_OFFSET: mix.shared_loads_with_offset}


def _mix_rows(pair: Pair) -> tuple[MixRow, ...]:
    """Only the classes whose counts differ."""
    old, new = map(_counts, pair.whole)
    loops = [side.code.profile.main_loop for side in (pair.before, pair.after)]
    old_loop, new_loop = (_counts(loop) if loop else {} for loop in loops)
    labels = sorted({*pair.whole[0].counts, *pair.whole[1].counts}, key=classes.position)
    rows = (
        MixRow(
            what=label,
            whole=(old.get(label, 0), new.get(label, 0)),
            main_loop=(old_loop.get(label, 0), new_loop.get(label, 0)) if any(loops) else None,
        )
        for label in (ALL, *labels, WITH_OFFSET)
        if label != classes.OTHER
    )
    return tuple(
        row for row in rows if any(a != b for a, b in filter(None, (row.whole, row.main_loop)))
    )
