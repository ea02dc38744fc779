"""How strongly two adjacent stretches of a series differ in level, in nats: roughly -log p.

A level wanders a little when nothing has changed, so many values prove less than their number says.
"""

import math

import numpy as np

from kernelwatch.stats.noise import Floats, Noise, autocorrelation, level, normal_scores, spread

SHORTEST = 3  # values that make a level; fewer are outliers
_WANDER = 0.2  # the variance of an unchanged level, as a share of the noise's
_RANK_WEIGHT = 0.6  # what wander leaves of a rank sum's evidence
_USUAL_STEP = 0.03  # in noise wider than this, only a rarer, larger step could show
_NUDGES = np.linspace(-1, 1, 5)


def evidence(values: Floats, at: int) -> float:
    """For a step between values[:at] and values[at:]. A difference of 0.01 must mean about 1%."""
    count = len(values)
    before, after = level(values[:at]), level(values[at:])
    residuals = np.concatenate((values[:at] - before, values[at:] - after))
    unit, echo = spread(residuals), autocorrelation(residuals)
    inflation = (1 + echo) / (1 - echo)
    sign = 1 if after > before else -1

    # Van der Waerden's rank sum finds a small step, once it has lasted.
    ranks = max(0.0, sign * float(normal_scores(values)[at:].sum()))
    lasting = _RANK_WEIGHT * ranks**2 / (2 * at * (count - at) / count) / inflation

    # A large one shows at once, against the noise of the longer side.
    if 2 * at >= count:
        known, other = sign * residuals[:at], sign * (values[at:] - before)
    else:
        known, other = -sign * residuals[at:], -sign * (values[:at] - after)
    noise = Noise(known, unit)
    each = math.sqrt(_too_high(noise, other) * _fits_shifted(noise, other, unit))
    sudden = each / (1 / len(known) + inflation / len(other) + _WANDER)

    return max(lasting, sudden) - math.log1p((unit / _USUAL_STEP) ** 2)


def _too_high(noise: Noise, values: Floats) -> float:
    """Berk and Jones's statistic, per value: do most lie higher than the noise usually reaches?"""
    fewest = max(SHORTEST, len(values) // 2 + 1)
    share = np.arange(fewest, len(values) + 1) / len(values)
    chance = noise.chance_above(np.sort(values)[::-1][fewest - 1 :])
    rest = np.maximum(1 - share, 1e-12)
    surprise = share * np.log(share / chance) + rest * np.log(rest / np.maximum(1 - chance, 1e-12))
    return max(0.0, float(surprise[share > chance].max(initial=0)))


def _fits_shifted(noise: Noise, values: Floats, unit: float) -> float:
    """The log likelihood ratio, per value: are they the same noise moved up, or mere outliers?"""
    shifts = np.concatenate(([0], level(values) + unit * _NUDGES))
    fits = noise.log_density(values - shifts[:, None]).sum(axis=1)
    return float(fits.max() - fits[0]) / len(values)
