"""A track: the history of one case on one runner."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

TREND = 50  # values in a sparkline


@dataclass(frozen=True)
class Track:
    case: str
    family: str
    group: str  # what variants must share to be compared: a size, or a benchmark's name
    axes: tuple[tuple[str, str], ...]
    runner: str
    unit: str  # of `trend`
    higher_is_better: bool
    trend: list[float | None]  # the latest values of its present level
    last: int  # the place of its newest measurement
    removed: bool
    failing: bool
    data: dict[str, Any]  # what web/tracks.js reads
    former: tuple[str, ...] = ()  # the ids that it had, whose addresses still lead to it


def spans(places: ArrayLike) -> list[int]:
    """Ascending places, as the first and the count of each unbroken run."""
    given = np.asarray(places)
    starts = np.flatnonzero(np.diff(given, prepend=-2) != 1)
    both = np.column_stack((given[starts], np.diff(starts, append=len(given))))
    return list(both.ravel().tolist())
