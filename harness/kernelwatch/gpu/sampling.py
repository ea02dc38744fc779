"""How many launches a timing or a rematch takes, and in what order. No CUDA here."""

from collections.abc import Callable, Sequence

from kernelwatch.records import middle_mean

# Launches the sides named (0, or 0 and 1) in turn, and returns the nanoseconds of each.
Batch = Callable[[Sequence[int]], list[int]]

VERSION = 1  # raise it when an unchanged case would time differently; asv then starts afresh
SAMPLES = 60
ROUNDS = 15
_LEAST_SAMPLES = 8
_MOST_PER_BATCH = 32  # the supervisor hears from the worker between batches
_TIMING_BUDGET_NS = 1e9
_ROUND_BUDGET_NS = 40e6
_WARM_UP_NS = 20e6


def _fitting(budget_ns: float, each_ns: float, least: int, most: int) -> int:
    return max(least, min(most, int(budget_ns / each_ns)))


def _warm_up(batch: Batch, sides: list[int]) -> float:
    """Brings the clocks up, and returns about how long one launch of every side takes."""
    once = sum(batch(sides))
    if repeats := _fitting(_WARM_UP_NS, once, 0, _MOST_PER_BATCH // len(sides)):
        return sum(batch(sides * repeats)) / repeats
    return once


def take_samples(batch: Batch) -> list[int]:
    wanted = _fitting(_TIMING_BUDGET_NS, _warm_up(batch, [0]), _LEAST_SAMPLES, SAMPLES)
    samples: list[int] = []
    while len(samples) < wanted:
        samples += batch([0] * min(_MOST_PER_BATCH, wanted - len(samples)))
    return samples


def play_rounds(batch: Batch) -> list[tuple[float, float]]:
    """(before, after) for each round. ABBA cancels a steady drift; the opener alternates."""
    quartets = _fitting(_ROUND_BUDGET_NS, 2 * _warm_up(batch, [0, 1]), 1, _MOST_PER_BATCH // 4)
    rounds = []
    for index in range(ROUNDS):
        order = ([1, 0, 0, 1] if index % 2 else [0, 1, 1, 0]) * quartets
        times: tuple[list[int], list[int]] = ([], [])
        for side, nanoseconds in zip(order, batch(order), strict=True):
            times[side].append(nanoseconds)
        rounds.append((round(middle_mean(times[0]), 1), round(middle_mean(times[1]), 1)))
    return rounds
