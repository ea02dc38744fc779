"""Throughput, judged by rematches alone: two timings taken apart never accuse a commit."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from kernelwatch.config import Config, Thresholds
from kernelwatch.records import Finding, Match, Verdict, finding_key
from kernelwatch.verdict.timeline import Change, Series

SHORT_NS = 50_000
CONFIDENCE = 0.999
Matches = Mapping[tuple[str, str], Match]  # by the fingerprints before and after


@dataclass(frozen=True)
class Estimate:
    """Throughput after over throughput before."""

    ratio: float
    low: float
    high: float
    before_ns: float


def estimate(rounds: Sequence[tuple[float, float]]) -> Estimate:
    """The median of the rounds, and the sign test's interval, which assumes no distribution."""
    ratios = sorted(before / after for before, after in rounds)
    count = len(ratios)

    def chance_of_missing(dropped: int) -> float:
        return math.ldexp(2 * sum(math.comb(count, k) for k in range(dropped + 1)), -count)

    allowed = [each for each in range(count // 2) if chance_of_missing(each) <= 1 - CONFIDENCE]
    low, high = (ratios[allowed[-1]], ratios[-1 - allowed[-1]]) if allowed else (0, math.inf)
    return Estimate(median(ratios), low, high, median(before for before, _ in rounds))


def threshold(found: Estimate, limits: Thresholds) -> float:
    short = found.before_ns < SHORT_NS
    return (limits.short_throughput_percent if short else limits.throughput_percent) / 100


def verdict_of(found: Estimate, least: float) -> Verdict:
    if found.ratio <= 1 - least and found.high < 1:
        return "slower"
    if found.ratio >= 1 + least and found.low > 1:
        return "faster"
    return "same" if 1 - least < found.low <= found.high < 1 + least else "inconclusive"


def judge_speed(series: Series, matches: Matches, config: Config) -> Iterator[Finding]:
    steps = list(series.items())
    for index, (_, change) in enumerate(steps):
        if change is None:
            continue
        if change.is_new_level:
            yield _finding(change, "new-level", "new size, dtype, inputs or declared work")
        elif (match := matches.get(change.fingerprints)) and not match.rounds:
            yield _finding(change, "inconclusive", "no rematch", detail=match.problem or "")
        elif match:
            found = estimate(match.rounds)
            least = threshold(found, config.thresholds_for(change.case))
            fix = _recovery(change, found.ratio, least, steps[index + 1 :], matches)
            yield _measured(change, found, verdict_of(found, least), fix)


def _recovery(
    change: Change,
    ratio: float,
    least: float,
    later: list[tuple[str, Change | None]],
    matches: Matches,
) -> str | None:
    """The commit that brought it back to within half the threshold, so that noise cannot."""
    for commit, step in later:
        if step is None or step.after.fingerprint == change.before.fingerprint:
            return commit
        if (match := matches.get(step.fingerprints)) and match.rounds:
            found = estimate(match.rounds)
            if not found.low <= 1 <= found.high:
                ratio *= found.ratio
            if ratio > 1 - least / 2:
                return commit
    return None


def _measured(change: Change, found: Estimate, verdict: Verdict, fix: str | None) -> Finding:
    work = change.after.measurement.work
    assert work
    before = work.throughput(found.before_ns)
    after = before * found.ratio
    percent = f"{abs(found.ratio - 1):.1%} {verdict}"
    if verdict not in ("slower", "faster"):
        percent = f"{verdict}, {found.ratio - 1:+.1%}"
    return _finding(
        change,
        verdict,
        f"{percent} ({before:.4g} -> {after:.4g} {work.unit})",
        detail=f"{found.before_ns / 1e3:.2f} -> {found.before_ns / found.ratio / 1e3:.2f} µs; "
        f"throughput {found.low - 1:+.2%} to {found.high - 1:+.2%} at {CONFIDENCE:.1%} confidence",
        unit=work.unit,
        before=before,
        after=after,
        resolved_by=fix if verdict == "slower" else None,
    )


def _finding(change: Change, verdict: Verdict, summary: str, **more: object) -> Finding:
    known = {
        "key": finding_key(change.case, "throughput", *change.fingerprints),
        "case": change.case,
        "kernel": change.after.target.kernels[0].name,
        "arch": change.after.target.arch,
        "runner": change.after.snapshot.runner.id,
        "metric": "throughput",
        "commit": change.after.commit,
        "base": change.before.commit,
        "verdict": verdict,
        "regression": verdict == "slower",
        "summary": summary,
    }
    return Finding.model_validate(known | more)
