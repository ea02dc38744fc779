"""Causes that show in the lanes' addresses: bank conflicts, coalescing and constant reads.

Accesses are compared by their cost over the ideal one, so their number and width do not matter.
Each rule finds what got worse. With the sides swapped, it finds what got better.
"""

import math
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from kernelwatch.base.grouping import grouped
from kernelwatch.base.text import counted, extent
from kernelwatch.explain.disassembly import Entry
from kernelwatch.explain.lanes import Evaluated
from kernelwatch.explain.pair import cause_at
from kernelwatch.records import Cause
from kernelwatch.sass.classes import FLOATS, is_mma, width_of
from kernelwatch.sass.warp.answers import Access, Figures
from kernelwatch.sass.warp.values import STRIDE

_WORSE, _MUCH_WORSE = 1.2, 1.5  # times the earlier cost
_MATTERS = 0.2  # of the requests' whole cost in that memory
_KINDS = {"shared": "bank-conflicts", "global": "coalescing", "constant": "constant-reads"}
_UNALIKE = "as the source and the target of this cp.async are laid out differently"
_PERFECT = Figures(1, 1, 1, 1, 32, 1, False)  # what a new kind of access is compared with


class _Site(NamedTuple):
    access: Access
    entry: Entry

    @property
    def excess(self) -> float:
        """The cost over the ideal one. An unknown cost ranks above every known one."""
        figures = self.access.figures
        return figures.most / figures.ideal if figures else math.inf

    @property
    def runs(self) -> float:
        return self.entry.runs * (self.access.figures.share if self.access.figures else 1)

    @property
    def load(self) -> float:
        """Its part in the kernel's cost. An unknown access counts as an ideal one."""
        if figures := self.access.figures:
            return self.runs * figures.least
        words = max(1, width_of(self.entry.instruction) // 32)
        return self.runs * words * (4 if self.access.space == "global" else 1)


class _Change(NamedTuple):
    site: _Site
    old: _Site | None
    was: Figures
    now: Figures

    @property
    def factor(self) -> float:
        """How many times worse it is at least, whatever the alignment."""
        return (self.now.least / self.now.ideal) / (self.was.most / self.was.ideal)

    @property
    def added(self) -> float:
        return self.site.load * (1 - 1 / self.factor)


def causes(before: Evaluated, after: Evaluated) -> Iterator[Cause]:
    old, new = _sites(before), _sites(after)
    assumed = f", for an assumed block of {extent(after.block)}" if after.is_block_assumed else ""
    work = _arithmetic(before), _arithmetic(after)
    for space in _KINDS:
        sides = [[s for s in side if s.access.space == space] for side in (old, new)]
        for sign in (1, -1):
            base, changed = sides[::sign]
            is_repaid = _is_repaid(base, changed, *work[::sign])
            for cause in _worse(base, changed, sign, is_repaid):
                text = cause.text + assumed if cause.kind in _KINDS.values() else cause.text
                yield cause.model_copy(update={"text": text})


def _sites(kernel: Evaluated) -> list[_Site]:
    """Return the accesses that run."""
    accesses = (access for access in kernel.answers.accesses if access.is_reached)
    return [_Site(access, kernel.code.entries[access.at]) for access in accesses]


def _arithmetic(kernel: Evaluated) -> int:
    return sum(e.runs for e in kernel.code.entries.values() if e.label in FLOATS or is_mma(e.label))


def _is_repaid(old: Sequence[_Site], new: Sequence[_Site], old_work: int, new_work: int) -> bool:
    """Tell whether each access feeds so much more arithmetic that the cost for each operation fell.

    Larger register tiles do that, and their authors accept a small conflict for it.
    """
    if not (old and new and old_work):
        return False
    requests, cost = (
        sum(map(measure, new)) / sum(map(measure, old))
        for measure in (attrgetter("runs"), attrgetter("load"))
    )
    return new_work / old_work >= max(cost, _MUCH_WORSE * requests)


def _counterparts(
    old: Sequence[_Site], new: Sequence[_Site]
) -> Iterator[tuple[_Site, _Site | None]]:
    """Pair accesses of one kind by line of source, and within a line by their rank in cost.

    The accesses of edited lines form one group. If there were none, they are held against all.
    """
    kept = {s.entry.line.identity for s in old} & {s.entry.line.identity for s in new}

    def group_of(site: _Site) -> object:
        return site.entry.line.identity if site.entry.line.identity in kept else None

    old, new = (sorted(side, key=lambda site: site.excess) for side in (old, new))
    earlier = grouped(old, group_of)
    for key, group in grouped(new, group_of).items():
        others = earlier.get(key) or old[-1:]
        for rank, site in enumerate(group, 1):
            yield site, others[math.ceil(rank * len(others) / len(group)) - 1] if others else None


def _worse(
    old: Sequence[_Site], new: Sequence[_Site], sign: int, is_repaid: bool
) -> Iterator[Cause]:
    total = sum(site.load for site in new)
    for operation, sites in grouped(new, lambda site: site.access.operation).items():
        earlier = [site for site in old if site.access.operation == operation]
        changes, lost = [], []
        for site, other in _counterparts(earlier, sites):
            was, now = other.access.figures if other else _PERFECT, site.access.figures
            if was and now and was.may_be_fewer >= now.may_be_fewer:
                changes.append(_Change(site, other, was, now))
            elif was and other and not now and other.excess <= _MUCH_WORSE:
                lost.append((site, other))
        worse = [change for change in changes if change.factor >= _WORSE]
        # A sum of less than nothing means that the cost only moved from one line to another.
        if worse and sum(change.added for change in changes if change.factor) > 0:
            yield from _costlier(worse, total, sign, is_repaid)
        known = [sum(bool(site.access.figures) for site in side) for side in (earlier, sites)]
        if lost and known[1] < known[0]:  # else they are new accesses
            yield _now_unknown(lost, total, sign)


def _costlier(
    changes: Sequence[_Change], total: float, sign: int, is_repaid: bool
) -> Iterator[Cause]:
    worst = max(changes, key=lambda change: (change.factor >= _MUCH_WORSE, change.added))
    site, old, was, now = worst
    space, doublings = site.access.space, math.log2(worst.factor)
    weight = {"shared": 55 + 6 * doublings, "global": 56 + 10 * doublings}.get(space)
    weight = min(88, weight or 50 + 7 * doublings)
    if old and width_of(old.entry.instruction) > width_of(site.entry.instruction):
        weight = min(weight, 74 if space == "global" else 54)  # narrowing is the cause of this
    share = sum(change.added for change in changes) / total
    is_slight = worst.factor < (_MUCH_WORSE if old else 4) or (
        space == "global" and now.least < was.most + 2
    )
    if is_slight or is_repaid or share < _MATTERS:
        weight = 30 if share >= _MATTERS / 4 else 0
    lines = len({change.site.entry.line for change in changes}) - 1
    shown = site if sign > 0 or not old else old
    if weight and (old or sign > 0):
        text = _sentence(site.access, was, now, sign) if old else _sentence_of_new(site.access, now)
        text += f"; likewise on {counted(lines, 'more line')}" if lines else ""
        subject = f"{space} {site.access.operation}{shown.entry.line.at}"
        yield cause_at(shown.entry.line, _KINDS[space], f"{subject} {text}", sign * round(weight))


def amount(figures: Figures) -> str:
    """Return a mean cost, or its range where the alignment is unknown."""
    ends = dict.fromkeys(f"{round(end, 1):g}" for end in (figures.least, figures.most))
    return f"{'up to ' if figures.may_be_fewer else ''}{' to '.join(ends)}"


def _conflicts(figures: Figures) -> str:
    is_varied = figures.may_be_fewer or figures.least < figures.ways * figures.ideal
    return f"{'up to ' if is_varied else ''}{figures.ways}-way bank conflicts"


def _sentence(access: Access, better: Figures, worse: Figures, sign: int) -> str:
    was, now = (better, worse)[::sign]
    unit = {"shared": "wavefront", "global": "sector"}.get(access.space, "distinct address")
    unit += "" if amount(now) == "1" else "es" if unit.endswith("s") else "s"
    figures = f"{amount(now)} {unit} a request"
    if was.ideal == now.ideal or access.space == "constant":
        figures += f", {'up' if sign > 0 else 'down'} from {amount(was).removeprefix('up to ')}"
    else:
        figures += f" where {now.ideal:.3g} would do, against {amount(was)} for {was.ideal:.3g}"
    if access.space == "shared" and worse.ways == 1:
        return f"take {figures}" + (f", {_UNALIKE}" if sign > 0 else "")
    if access.space == "shared":
        if now.ways > 1:
            return f"now have {_conflicts(now)} ({figures})"
        return f"no longer have {_conflicts(was)} ({figures})"
    if access.space == "constant":
        return f"read {figures}" + (", and those are served one at a time" if sign > 0 else "")
    is_stark = better.least < _MUCH_WORSE * better.ideal and worse.least >= 2 * worse.ideal
    state = f"are {'no longer' if sign > 0 else 'now'} coalesced: they " if is_stark else ""
    return f"{state}take {figures}"


def _sentence_of_new(access: Access, now: Figures) -> str:
    if access.space == "shared" and now.ways == 1:
        return f"are new, and take {amount(now)} wavefronts a request, {_UNALIKE}"
    if access.space == "shared":
        return f"are new, and have {_conflicts(now)}"
    if access.space == "constant":
        return (
            f"read {amount(now)} distinct addresses a request, and those are served one at a time"
        )
    return f"are new, and not coalesced: they take {amount(now)} sectors a request"


def _now_unknown(lost: Sequence[tuple[_Site, _Site]], total: float, sign: int) -> Cause:
    """Say that a cheap access has become unknown. That is no sign of harm, with one exception.

    If an argument that spaced the warps now spaces the lanes, rows and columns were swapped.
    """

    def is_transposed(site: _Site, old: _Site) -> bool:
        strides = site.access.sources - {STRIDE}
        is_strided = STRIDE in site.access.sources and site.access.space == "global"
        return (
            is_strided
            and all(s.startswith("argument") for s in strides)
            and strides <= old.access.sources
        )

    swapped = [pair for pair in lost if is_transposed(*pair)]
    site, old = max(swapped or lost, key=lambda pair: pair[0].load)
    line = (site if sign > 0 else old).entry.line
    space, subject = site.access.space, f"{site.access.space} {site.access.operation}{line.at}"
    if swapped:
        pitch = " and ".join(sorted(site.access.sources - {STRIDE}))
        if sign > 0:
            text = f"{subject} were coalesced, but their lanes now step by {pitch}, as rows did"
            text += ", so their sectors depend on its value"
        else:
            text = f"{subject} are now coalesced, where their lanes stepped by {pitch}"
        matters = sum(site.load for site, _ in swapped) >= _MATTERS * total
        return cause_at(line, _KINDS[space], text, sign * (56 if matters else 30))
    good = {"shared": "free of bank conflicts", "global": "coalesced"}.get(space, "uniform")
    if sign > 0:
        text = f"{subject} were {good}, and their cost is now unknown: {site.access.unknown}"
    else:
        text = f"{subject} are now {good}; their cost was unknown"
    return cause_at(line, "unknown-access", text, 0)
