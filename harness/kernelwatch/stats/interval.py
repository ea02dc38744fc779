"""What the rounds of a rematch say of the ratio of two throughputs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from statistics import median

CONFIDENCE = 0.999  # that every interval of a run holds its true ratio
Rounds = Sequence[tuple[float, float]]  # (before, after) in nanoseconds


@dataclass(frozen=True)
class Estimate:
    """Throughput after over throughput before."""

    ratio: float
    low: float
    high: float
    before_ns: float
    control: float | None = None  # the same ratio for a second copy of `before`
    borne: int = 0  # the wild rounds that the interval can bear on each side


def estimate(rounds: Rounds, control: Sequence[float] = (), intervals: int = 1) -> Estimate:
    """The median of the rounds, and the sign test's interval, which assumes no distribution.

    `control` has the second copy's time in each round. What sets it apart from the first may as
    well be in `after`, so it widens the interval. The risk is shared among `intervals`.
    """
    ratios = sorted(before / after for before, after in rounds)
    dropped = _droppable(len(ratios), (1 - CONFIDENCE) / intervals)
    low, high = (0, math.inf) if dropped is None else (ratios[dropped], ratios[-1 - dropped])
    befores = [before for before, _ in rounds]
    same = median(a / b for a, b in zip(befores, control, strict=True)) if control else None
    slack = max(same, 1 / same) if same else 1
    return Estimate(median(ratios), low / slack, high * slack, median(befores), same, dropped or 0)


def fewest_rounds(intervals: int) -> int:
    """With fewer, even their whole range is too risky an interval."""
    return math.ceil(math.log2(2 * intervals / (1 - CONFIDENCE)))


@cache
def _droppable(count: int, risk: float) -> int | None:
    """How many values can be left out at each end. None if even the whole range is too risky."""
    tail = 0
    for dropped in range(count):
        tail += math.comb(count, dropped)
        if 2 * tail / 2**count > risk:
            return dropped - 1 if dropped else None
    return None
