"""Steps in a series of measurements. The method is in docs/detect.md."""

import math
from bisect import bisect
from collections.abc import Iterable
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kernelwatch.stats.evidence import SHORTEST, evidence
from kernelwatch.stats.noise import Floats, Noise, level, normal_scores, spread

BAR = 4.9  # the evidence that a step needs, in nats
LEAST = 0.0075  # the smallest change reported: under 1%, so that noise cannot hide one of 1%
_REACH = 200  # the values on each side of a step that speak for it
_WORTH_TESTING = 3.5  # z²/2 of a candidate; well below what any step has
_CLEAR = 2.5  # a jump of this many times the usual one between neighbours is tested too
_TRUST = 0.6  # in the likelihood of a step's place, whose noise and levels are only estimates
_NEAR = 2  # a step is placed where it most likely lies within this many values


class Step(NamedTuple):
    index: int  # type: ignore[assignment]  # of the first value of the new level
    ratio: float  # new level / old level


class Shift(NamedTuple):
    """A step, with all that is known of it."""

    at: int
    earliest: int  # `at` is the best guess in a range that holds the step nine times in ten
    latest: int
    before: float
    after: float
    evidence: float

    @property
    def ratio(self) -> float:
        return self.after / self.before if self.before else math.copysign(math.inf, self.after)


def find_steps(values: Iterable[float | None]) -> list[Step]:
    """The lasting changes of level, up or down, oldest first.

    None, NaN and infinities are gaps: they are passed over, and keep their place in the indexing.
    """
    return [Step(each.at, each.ratio) for each in find_shifts(values)]


def find_shifts(values: Iterable[float | None]) -> list[Shift]:
    given = np.asarray(values if isinstance(values, np.ndarray) else list(values), dtype=float)
    if given.ndim != 1:
        raise ValueError(f"a series has one dimension, but these values have {given.ndim}")
    places = np.flatnonzero(np.isfinite(given))
    known = given[places]
    shifts = _exact_shifts(known)
    given_at = places.tolist()
    return [
        s._replace(at=given_at[s.at], earliest=given_at[s.earliest], latest=given_at[s.latest])
        for s in (_noisy_shifts(known) if shifts is None else shifts)
    ]


def differ(one: float, other: float) -> bool:
    return abs(one - other) > LEAST * min(abs(one), abs(other))


def _exact_shifts(values: Floats) -> list[Shift] | None:
    """Of a series with no noise, where every change is a step. None if it may have some."""
    starts = np.flatnonzero(values != np.concatenate(([np.nan], values[:-1])))
    if len(starts) * 2 > len(values):
        return None
    levels, lengths = values[starts], np.diff(starts, append=len(values))
    if (lengths[:-1] < SHORTEST).any():
        return None
    # One odd count is a change. One odd fraction may be the first tick of a coarse clock.
    if len(starts) and lengths[-1] == 1 and (levels % 1).any():
        starts = starts[:-1]
    shifts: list[Shift] = []
    for at in starts[1:].tolist():
        before = shifts[-1].after if shifts else float(values[0])
        if differ(before, values[at]):
            shifts.append(Shift(at, at, at, before, float(values[at]), math.inf))
    return shifts


def _noisy_shifts(values: Floats) -> list[Shift]:
    """Cut too often, then undo the weakest cut until each one left is convincing."""
    count = len(values)
    if count < 2 * SHORTEST:
        return []
    scaled = np.log(values) if values.min() > 0 else values / np.abs(values).max()

    @cache
    def tested(start: int, at: int, end: int) -> float:
        found = evidence(scaled[start:end], at - start)
        too_small = found >= BAR and not differ(level(values[start:at]), level(values[at:end]))
        return 0 if too_small else found

    @cache
    def strength(start: int, at: int, end: int) -> float:
        if min(at - start, end - at) < SHORTEST:
            return -math.inf
        found = tested(max(start, at - _REACH), at, min(end, at + _REACH))
        return found - _chances(start, at, end, count)

    def prune() -> list[float]:
        while (found := list(map(strength, cuts, cuts[1:], cuts[2:]))) and min(found) < BAR:
            weakest = 1 + found.index(min(found))
            gone = cuts.pop(weakest)
            for i in (weakest - 1, weakest):  # it may have kept one from its true place
                if 0 < i < len(cuts) - 1 and abs(cuts[i] - gone) == SHORTEST:
                    cuts[i] = _locate(scaled, cuts[i - 1], cuts[i], cuts[i + 1])[0]
        return found

    candidates = _candidates(scaled)
    cuts = [0, *candidates, count]
    prune()
    # A cut may have been weak only for its false neighbours. The newest values always get a test.
    for at in [*candidates, count - SHORTEST]:
        i = bisect(cuts, at)
        if strength(cuts[i - 1], at, cuts[i]) >= BAR:
            cuts.insert(i, at)
    if not (strengths := prune()):
        return _drift(values, scaled)
    ranges = []
    for i in range(1, len(cuts) - 1):
        cuts[i], *likely = _locate(scaled, cuts[i - 1], cuts[i], cuts[i + 1])
        ranges.append(likely)
    levels = [level(values[start:end]) for start, end in pairwise(cuts)]
    return [
        Shift(at, earliest, latest, before, after, found)
        for at, (earliest, latest), (before, after), found in zip(
            cuts[1:-1], ranges, pairwise(levels), strengths, strict=True
        )
        if differ(before, after)
    ]


def _drift(values: Floats, scaled: Floats) -> list[Shift]:
    """A steep, smooth climb has no one place that stands out. Its two ends do."""
    count = len(values)
    ends = min(count // 5, _REACH)
    if ends < 2 * SHORTEST:
        return []
    found = evidence(np.concatenate((scaled[:ends], scaled[-ends:])), ends) / 2  # to be wary
    before, after = level(values[:ends]), level(values[-ends:])
    if found < BAR or not differ(before, after):
        return []
    return [Shift(count // 2, ends, count - ends, before, after, found)]


def _chances(start: int, at: int, end: int, count: int) -> float:
    """In nats, how many chances a cut had to look good: by its place, or by its neighbours'."""
    sides = min(at - start, _REACH), min(end - at, _REACH)
    places = math.log(min(at, count - at) / min(sides))
    chosen = [side for side, inner in zip(sides, (start > 0, end < count), strict=True) if inner]
    return max(places, sum(math.log(min(count, _REACH) / side) for side in chosen))


def _candidates(values: Floats) -> list[int]:
    """Binary segmentation on ranks, which also cuts out a stretch that differs from both sides."""
    cuts: list[int] = []
    pieces = [(0, len(values))]
    clear = _CLEAR * spread(np.diff(values))
    while pieces:
        start, end = pieces.pop()
        if end - start < 2 * SHORTEST:
            continue
        score, inner = _oddest_stretch(values[start:end])
        edges = [start, *(start + at for at in inner), end]
        # Wander would be cut up endlessly. But ranks cannot score much in few values.
        if score < _WORTH_TESTING + 2 * math.log(len(values) / (end - start)):
            levels = [level(values[first:last]) for first, last in pairwise(edges)]
            if max(levels) - min(levels) < clear or score < min(_WORTH_TESTING, (end - start) / 4):
                continue
        reach = _REACH if len(inner) == 1 else inner[1] - inner[0] + SHORTEST
        for i in range(1, len(edges) - 1):
            edges[i] = _locate(values, edges[i - 1], edges[i], edges[i + 1], reach)[0]
        cuts += edges[1:-1]
        pieces += pairwise(edges)
    edges = [0, *sorted(cuts), len(values)]
    if len(cuts) > 1:  # the early ones were placed among several levels
        for i in range(1, len(edges) - 1):
            edges[i] = _locate(values, edges[i - 1], edges[i], edges[i + 1])[0]
    return edges[1:-1]


def _oddest_stretch(values: Floats) -> tuple[float, tuple[int, ...]]:
    """Its score, as z²/2, and its one or two inner edges."""
    count = len(values)
    sums = np.concatenate(([0], normal_scores(values).cumsum()))
    places = np.arange(SHORTEST, count - SHORTEST + 1)
    scores = sums[places] ** 2 / (2 * places * (count - places) / count)
    best: tuple[float, tuple[int, ...]] = scores.max(), (int(places[scores.argmax()]),)
    width = SHORTEST
    inner = sums[SHORTEST : count - SHORTEST + 1]
    while width < len(inner):
        heights = np.abs(inner[width:] - inner[:-width])
        first = SHORTEST + int(heights.argmax())
        score = heights[first - SHORTEST] ** 2 / (2 * width * (count - width) / count)
        best = max(best, (score - math.log(count / width), (first, first + width)))
        width += width // 2
    return best


def _locate(
    values: Floats, start: int, guess: int, end: int, reach: int = _REACH
) -> tuple[int, int, int]:
    """The likeliest place of one step between `start` and `end`, and the range around it."""
    start, end = max(start, guess - reach), min(end, guess + reach)
    piece, at = values[start:end], guess - start
    both = piece - np.array([[level(piece[:at])], [level(piece[at:])]])
    residuals = np.concatenate((both[0, :at], both[1, at:]))
    as_old, as_new = Noise(residuals, spread(residuals)).log_density(both)
    fit = (as_old - as_new).cumsum()[SHORTEST - 1 : -SHORTEST]
    chance = np.exp(_TRUST * (fit - fit.max()))
    nearby = np.convolve(chance, np.ones(2 * _NEAR + 1))[_NEAR:-_NEAR]
    best = int((nearby + chance / 8).argmax())
    low, high = chance.cumsum().searchsorted(chance.sum() * np.array([0.05, 0.95])).tolist()
    first = start + SHORTEST
    return first + best, first + min(low, best), first + max(high, best)
