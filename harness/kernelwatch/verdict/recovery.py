"""Whether a slowdown is won back: to within half the threshold, so that noise cannot do it."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kernelwatch.records import Match
from kernelwatch.stats.interval import Estimate
from kernelwatch.stats.stopping import is_within
from kernelwatch.verdict.timeline import Change

Matches = Mapping[tuple[str, str], Match]  # by the fingerprints before and after
Steps = Sequence[tuple[str, Change | None]]


class Recovery(NamedTuple):
    fix: str | None = None  # the commit
    check: Change | None = None  # a rematch that might show one, where the later steps leave doubt


def recovery(change: Change, least: float, later: Steps, matches: Matches) -> Recovery:
    """Levels are throughputs over that of `change.before`."""

    def played(before: str, after: str) -> Estimate | None:
        match = matches.get((before, after))
        return match.estimate if match else None

    good, bad = change.fingerprints
    found = played(good, bad)
    assert found
    levels, level, at_most = {good: 1.0, bad: found.ratio}, found.ratio, found.high
    last, comparable, in_doubt = change.after, True, False
    for commit, step in later:
        if step is None:
            return Recovery(commit)
        parent, code = step.fingerprints
        comparable &= parent == last.fingerprint and not step.is_new_level
        levels.setdefault(parent, level)  # a new toolchain gave it another fingerprint
        for known in (good, bad, parent):  # the most direct rematch first
            if direct := played(known, code):
                moved = not direct.low <= 1 <= direct.high
                if moved or (known == good and is_within(direct, least)):
                    level = levels[known] * direct.ratio
                    break
        level = levels.setdefault(code, level)
        if level > 1 - least / 2:
            return Recovery(commit)
        own, whole = played(parent, code), played(good, code)
        at_most *= own.high if own else math.inf
        in_doubt = at_most > 1 - least / 2 and step.fingerprints in matches
        last, at_most = step.after, whole.high if whole else at_most
    return Recovery(check=Change(change.before, last) if comparable and in_doubt else None)
