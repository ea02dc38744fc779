"""Explains a command's change: what it launches differently, and how its kernels' code changed."""

import os
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from kernelwatch.backends.artifacts import LaunchedKernel
from kernelwatch.base.grouping import grouped
from kernelwatch.base.text import extent
from kernelwatch.commands.differences import Calls, Differences, Part, new_arguments
from kernelwatch.commands.launches import Launches, Routine, total_ns, typical
from kernelwatch.commands.workspace import Workspace
from kernelwatch.explain.disassembly import Sources
from kernelwatch.explain.kernels import explain
from kernelwatch.records import Cause, Explanation
from kernelwatch.records.pairing import pair_kernels
from kernelwatch.sass.resources import Code, analyse_cached
from kernelwatch.toolchain.compiler import Binary

_MOST_KERNELS = 8  # whose launches get a cause
_MOST_DISASSEMBLED = 3  # pairs, beyond those whose registers or stack changed
_MAIN_SHARE = 0.3  # of all the time that moved; a cause that accounts for this much comes first
_MINOR = 25  # the weight of any other, so that what the machine code shows comes before it
_PLAIN_INTEGERS = 1 << 28  # a larger 32-bit value is more likely the bits of a float
_OFTEN = {2: "twice as often", 0.5: "half as often"}


@dataclass(eq=False)
class _Kernel:
    """The differing launches of one name: those of a typical call on each side."""

    parts: list[Part]

    @property
    def routine(self) -> Routine:
        return self.parts[0].routine

    @property
    def old(self) -> Sequence[Launches]:
        return _typical([part.older for part in self.parts])

    @property
    def new(self) -> Sequence[Launches]:
        return _typical([part.newer for part in self.parts])

    @property
    def change_ns(self) -> float:
        return sum(part.change_ns for part in self.parts)


def _typical(parts: Sequence[Calls]) -> Sequence[Launches]:
    calls = [tuple(each for call in column for each in call) for column in zip(*parts, strict=True)]
    return sorted(typical(calls), key=lambda each: -each.nanoseconds)


def _differing(differences: Differences) -> list[_Kernel]:
    by_name = grouped((p for p in differences.parts if p.differs), lambda part: part.routine.name)
    return sorted(map(_Kernel, by_name.values()), key=lambda kernel: -abs(kernel.change_ns))


def most_changed_kernel(
    differences: Differences, workspaces: tuple[Workspace, Workspace]
) -> tuple[Launches, Launches] | None:
    """Return an own kernel's longest launches on each side, if they make much of the change."""
    kernels = _differing(differences)
    change_ns = sum(kernel.change_ns for kernel in kernels)
    pairs = [(kernel.old[0], kernel.new[0]) for kernel in kernels if kernel.old and kernel.new]
    pairs += _successors([k for k in kernels if not (k.old and k.new)], workspaces)

    def share(pair: tuple[Launches, Launches]) -> float:
        old, new = pair
        return (new.nanoseconds - old.nanoseconds * new.count / old.count) / (change_ns or 1)

    known = (pair for pair in pairs if all(e.routine.cubin and all(e.shape.grid) for e in pair))
    return max((pair for pair in known if share(pair) >= _MAIN_SHARE), key=share, default=None)


def explain_differences(
    differences: Differences, workspaces: tuple[Workspace, Workspace], sources: Sources
) -> Iterator[Explanation]:
    kernels = _differing(differences)
    moved = sum(abs(kernel.change_ns) for kernel in kernels) or 1
    is_timed_alike = abs(differences.estimate.ratio - 1) < differences.goal.min_change
    pairs = list(_successors(kernels, workspaces))
    for at, (old, new) in enumerate(pairs):
        resources = [(each.routine.registers, each.routine.stack_bytes) for each in (old, new)]
        if resources[0] != resources[1] or (at < _MOST_DISASSEMBLED and not is_timed_alike):
            yield explain(launched(old, workspaces[0]), launched(new, workspaces[1]), sources)
    renamed = {each.routine.name for pair in pairs for each in pair}
    causes = [_replaced(*pair) for pair in pairs if pair[0].routine.name != pair[1].routine.name]
    for text, change_ns, explains in _changes(kernels[:_MOST_KERNELS], renamed):
        share = abs(change_ns) / moved
        weight = round(61 + 39 * min(share, 1)) if share >= _MAIN_SHARE else _MINOR
        signed = weight if change_ns > 0 else -weight
        causes.append(
            Cause(kind=explains, text=text, weight=signed if explains == "launches" else 0)
        )
    if not kernels:
        causes.append(Cause(kind="same-code", text="it launches the same code in the same way"))
    yield Explanation(causes=tuple(causes))


def _successors(
    kernels: Sequence[_Kernel], workspaces: tuple[Workspace, Workspace]
) -> Iterator[tuple[Launches, Launches]]:
    """Pair each of the repository's kernels with its new code, under its name or another."""
    gone, added = {}, {}
    for kernel in (kernel for kernel in kernels if kernel.routine.cubin):
        old, new = kernel.old, kernel.new
        if old and new and old[0].shape.code != new[0].shape.code:
            yield old[0], new[0]
        elif old and not new:
            gone[kernel.routine.name] = old[0]
        elif new and not old:
            added[kernel.routine.name] = new[0]
    if gone and added:
        sides = zip((gone, added), workspaces, strict=True)
        before, after = ([launched(each, side) for each in s.values()] for s, side in sides)
        pairing = pair_kernels(before, after)
        for one, other, _ in pairing.pairs:
            yield gone[one.name], added[other.name]
        # One now does the other's job. torch.compile names a kernel after the operations in it.
        if len(pairing.removed) == len(pairing.added) == 1:
            yield gone[pairing.removed[0].name], added[pairing.added[0].name]


def _replaced(old: Launches, new: Launches) -> Cause:
    text = f"{new.routine.name} runs in place of {old.routine.name} ({_times([old], [new])})"
    weight = _MINOR if new.nanoseconds > old.nanoseconds else -_MINOR
    return Cause(kind="launches", text=text, weight=weight)


@cache
def _analysed(binary: Binary) -> dict[str, Code]:
    return {code.symbol: code for code in analyse_cached(binary)}


def launched(launches: Launches, workspace: Workspace) -> LaunchedKernel:
    routine, shape = launches.routine, launches.shape
    cubin = workspace.cubins / str(routine.cubin)
    # Triton's cache is shared, so the line table names the tree that compiled this source first.
    text, built_in = os.fsdecode(cubin.read_bytes()).replace("\0", "/"), str(workspace.tree)
    if built_in not in text and (other := workspace.shared.other_trees.search(text)):
        built_in = other[0]
    code = _analysed(Binary(cubin, None, "", built_in, sources=workspace.tree))[routine.symbol]
    threads = shape.block[0] * shape.block[1] * shape.block[2]
    grid = shape.grid if all(shape.grid) else None  # the shim sums many grids as one of size 0
    shared = shape.dynamic_shared_bytes
    return LaunchedKernel(
        routine.name, code, cubin, threads, shared, built_in, block=shape.block, grid=grid
    )


def _changes(kernels: Sequence[_Kernel], paired: set[str]) -> Iterator[tuple[str, float, str]]:
    """Yield each change as a sentence, with the time that it added and the kind of its cause."""
    rest = list(kernels)
    for library, same in grouped(kernels, lambda kernel: kernel.routine.library).items():
        gone, added = ([k for k in same if not getattr(k, side)] for side in ("new", "old"))
        if library and gone and added:
            was, now = gone[0], added[0]
            rest = [kernel for kernel in rest if kernel not in (was, now)]
            times = _times(was.old, now.new)
            verb = "now runs" if library in ("PyTorch", "CuPy") else "chose"
            text = f"{library} {verb} another kernel: {was.routine.name} -> {now.routine.name}"
            yield f"{text} ({times})", was.change_ns + now.change_ns, "launches"
    for kernel in rest:
        name, old, new = kernel.routine.name, kernel.old, kernel.new
        if old and new:
            yield from ((text, kernel.change_ns, kind) for text, kind in _relaunched(kernel))
        elif name not in paired:
            yield (
                _added_or_gone(kernel.routine, old or new, bool(new)),
                kernel.change_ns,
                "launches",
            )


def _added_or_gone(routine: Routine, launches: Sequence[Launches], is_added: bool) -> str:
    count, verb = sum(each.count for each in launches), "was added" if is_added else "was removed"
    cost = (
        f"{count:.4g} {'launch' if count == 1 else 'launches'}, {total_ns(launches) / 1e3:.4g} µs"
    )
    if routine.kind != "kernel":
        return f"a {routine.name} of {launches[0].shape.bytes:,} bytes {verb} ({cost})"
    owner = f"{routine.library}'s " if routine.library else ""
    return f"a kernel {verb}: {owner}{routine.name} ({cost})"


def _relaunched(kernel: _Kernel) -> Iterator[tuple[str, str]]:
    """Describe a kernel that both sides launch. New code may be the cause of a new launch."""
    name, old, new = kernel.routine.name, kernel.old, kernel.new
    times, is_same_code = _times(old, new), old[0].shape.code == new[0].shape.code
    before, after = (sum(each.count for each in side) for side in (old, new))
    if before != after and all(part.per_count is None for part in kernel.parts):
        often = _OFTEN.get(after / before) or ("more often" if after > before else "less often")
        yield f"{name} is launched {often}: {before:.4g} -> {after:.4g} times ({times})", "launches"
    shapes = old[0].shape._asdict(), new[0].shape._asdict()
    # A compiler such as Triton's sets new code's shared memory, and the code's own causes cover it.
    fields = ("grid", "block", *(["dynamic_shared_bytes"] if is_same_code else []), "bytes")
    changed = [
        f"{field.replace('_', ' ')} {_size(shapes[0][field])} -> {_size(shapes[1][field])}"
        for field in fields
        if shapes[0][field] != shapes[1][field]
    ]
    if changed:
        text = f"the launch of {name} changed: {', '.join(changed)}"
        yield (f"{text} ({times})", "launches") if is_same_code else (text, "launch")
    elif arguments := [change for part in kernel.parts for change in new_arguments(part)]:
        shown = ", ".join(list(dict.fromkeys(_argument(*change) for change in arguments))[:3])
        yield f"{name} has the same code, but {shown} ({times})", "launches"
    elif any(part.has_shifted for part in kernel.parts):
        text = f"{name} has the same code, launch and scalar arguments ({times})"
        yield f"{text}, so its data or what runs before it changed", "launches"


def _size(value: tuple[int, ...] | int) -> str:
    return f"{value:,}" if isinstance(value, int) else extent(value)


def _times(old: Sequence[Launches], new: Sequence[Launches]) -> str:
    return f"{total_ns(old) / 1e3:.4g} -> {total_ns(new) / 1e3:.4g} µs"


def _argument(at: int, old: int | str, new: int | str) -> str:
    if isinstance(old, str) and isinstance(new, str):
        place = f"{int(old)} to {int(new)} bytes past a 128-byte boundary"
        return f"the pointer in argument {at + 1} moved from {place}"
    return f"argument {at + 1} went from {_value(old)} to {_value(new)}"


def _value(value: int | str) -> str:
    if isinstance(value, str):
        return "a pointer"
    if abs(value) < _PLAIN_INTEGERS or not -(1 << 31) <= value < 1 << 31:
        return str(value)
    return f"{value} (as a float, {struct.unpack('f', struct.pack('i', value))[0]:g})"
