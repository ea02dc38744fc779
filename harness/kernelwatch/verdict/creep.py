"""Slowdowns that are each under the threshold, and together over it.

A *stretch* is the changes of a case since its best accepted level. Its last code is rematched
against its first, because small errors would add up if the changes' own ratios were multiplied.
"""

from dataclasses import dataclass, field

from kernelwatch.config import Config
from kernelwatch.records import Finding, finding_key
from kernelwatch.verdict.speed import Matches, Steps, judge_change
from kernelwatch.verdict.timeline import Change, Series


@dataclass
class Creeps:
    findings: list[Finding] = field(default_factory=list)
    confirmed: list[Change] = field(default_factory=list)  # what those that are slower rest on
    checks: list[Change] = field(default_factory=list)  # rematches that are called for


def judge_creep(series: Series, matches: Matches, config: Config) -> Creeps:
    return _Walk(matches, config).over(list(series.items()))


class _Walk:
    def __init__(self, matches: Matches, config: Config) -> None:
        self._matches, self._config = matches, config
        self._found = Creeps()
        self._standing: str | None = None  # the key of a creep that is not yet fixed
        self._restart()

    def _restart(self) -> None:
        self._stretch: list[Change] = []
        self._at_least = 1.0  # the present throughput over the stretch's first
        self._awaited: str | None = None  # the commit that fixes a slowdown in the stretch

    def over(self, steps: Steps) -> Creeps:
        for index, (commit, change) in enumerate(steps):
            if change is None or change.is_new_level:
                self._restart()
                self._standing = None
                continue
            if self._stretch and self._stretch[-1].after.fingerprint != change.before.fingerprint:
                self._restart()  # a new toolchain, which cannot build the old code again
            if self._awaited in (None, commit):
                self._take(change, steps[index + 1 :])
            else:
                self._stretch.append(change)
        self._call_for_a_check()
        return self._found

    def _take(self, change: Change, later: Steps) -> None:
        is_fix, self._awaited = self._awaited is not None, None
        tried = change.fingerprints in self._matches
        own = judge_change(change, later, self._matches, self._config) if tried else None
        if own and (own.stands or (own.verdict == "faster" and not is_fix)):
            # That level has an issue of its own, or is the new best.
            self._call_for_a_check()
            self._restart()
            return
        self._stretch.append(change)
        self._at_least *= own.interval[0] if own and own.interval and not is_fix else 0
        if own and own.regression:
            self._awaited = own.resolved_by
            return
        whole = self._whole()
        if len(self._stretch) > 1 and whole.fingerprints in self._matches:
            self._judge(whole, later)
        if self._at_least > 1 or whole.before.fingerprint == whole.after.fingerprint:
            self._restart()

    def _judge(self, whole: Change, later: Steps) -> None:
        finding = judge_change(whole, later, self._matches, self._config)
        if finding.interval:
            self._at_least = max(self._at_least, finding.interval[0])
        if not finding.regression:
            return
        self._found.findings.append(creep := self._as_creep(finding))
        self._found.confirmed.append(whole)
        self._awaited = creep.resolved_by
        if creep.stands:
            self._standing = self._standing or creep.key
            self._restart()

    def _call_for_a_check(self) -> None:
        """Not before every change of the stretch has had its own turn."""
        untried = any(each.fingerprints not in self._matches for each in self._stretch)
        if untried or len(self._stretch) < 2:
            return
        self._found.checks.append(whole := self._whole())
        if whole.fingerprints in self._matches:
            finding = judge_change(whole, (), self._matches, self._config)
            if finding.verdict == "inconclusive":
                self._found.findings.append(self._as_creep(finding))

    def _whole(self) -> Change:
        return Change(self._stretch[0].before, self._stretch[-1].after)

    def _as_creep(self, finding: Finding) -> Finding:
        baseline = self._stretch[0].before
        matches = (self._matches.get(each.fingerprints) for each in self._stretch)
        ratios = (each.estimate.ratio if each and each.estimate else None for each in matches)
        since = f"{len(self._stretch)} changes since {baseline.snapshot.commit.short}"
        return finding.model_copy(
            update={
                "key": finding_key(finding.case, "creep", None, baseline.fingerprint),
                "summary": f"{finding.summary} over {since}",
                "creep": tuple(zip((c.after.commit for c in self._stretch), ratios, strict=True)),
                "continues": self._standing,
            }
        )
