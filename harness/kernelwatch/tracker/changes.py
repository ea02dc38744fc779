"""Works out what has happened to an issue's findings since it was filed."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from kernelwatch.base.digest import digest
from kernelwatch.records import Commit, Finding, origin_of, outcome_of
from kernelwatch.records.metrics import RULES
from kernelwatch.report.markdown import code
from kernelwatch.tracker import rewrites
from kernelwatch.tracker.evidence import Evidence
from kernelwatch.tracker.gaps import code_digest
from kernelwatch.tracker.issue import SHORT_HASH, Ending, Issue
from kernelwatch.verdict.acceptance import authorship

_LEAST_GAIN = 0.005
EffectKind = Literal["worse", "better", "claimed"]


class Effect(NamedTuple):
    """A later commit's effect on the cases of an issue that is not yet fixed."""

    kind: EffectKind
    commit: Commit
    findings: list[Finding]

    @property
    def id(self) -> str:
        """Return the digest that `Issue.told` stores, which a rebase does not change."""
        return digest(self.kind, authorship(self.commit))[:8]


def moved_to(issue: Issue, evidence: Evidence, issues: Sequence[Issue]) -> str | None:
    """Return the new commit at fault, if a rewrite, a merge or older measurements have moved it.

    `issues` are all the issues, as this delivery has left them so far.
    """
    if not (old := issue.commit) or old in evidence.undecided:
        return None
    if old in evidence.commits:
        new = _moved_on_the_mainline(issue, old, evidence)
    else:
        new = _rewritten(issue, old, evidence, issues)
    if not new or not evidence.gaps.is_located(new) or evidence.gaps.lost_for(new):
        return None
    # Until every later commit is measured, one of those may be the better match.
    is_certain = old in evidence.commits or evidence.is_rewrite_of(issue, new.commit)
    return new.commit if is_certain or not evidence.gaps.unmeasured(new, new.commit) else None


def _moved_on_the_mainline(issue: Issue, old: str, evidence: Evidence) -> Finding | None:
    keys, at = set(issue.findings), evidence.position[old]
    own = evidence.findings.at(old)
    if any(f.key in keys or f.regression for f in own) or not evidence.can_judge(issue, old):
        return None
    for finding in reversed(evidence.findings.all):
        # The same key at a later commit is a recurrence, and so it is after a fix.
        lasts = not finding.resolved_by or evidence.position[finding.resolved_by] > at
        if finding.key in keys and evidence.position[finding.commit] < at and lasts:
            return finding
        # A creep whose rematch is run again ends at the newest code.
        spans = finding.regression and any(step == old for step, _ in finding.creep)
        if spans and origin_of(finding.key) in map(origin_of, keys):
            return finding
    return None


def _rewritten(
    issue: Issue, old: str, evidence: Evidence, issues: Sequence[Issue]
) -> Finding | None:
    """Return the finding that takes the place of the issue's, by the strongest evidence first."""
    tracked = [finding for finding in evidence.findings.all if issue.tracks(finding)]
    same_change = [finding for finding in tracked if finding.key in issue.findings]
    # Rebasing onto other code changes the keys, and keeps the author, date and subject.
    same_author = [finding for finding in tracked if evidence.is_rewrite_of(issue, finding.commit)]
    both = [finding for finding in same_change if finding in same_author]
    if standing := [f for f in (*both, *same_change, *same_author) if not f.resolved_by]:
        return (both or standing)[0]
    found = rewrites.trace(issue, old, evidence)
    if found and found.since and evidence.unfixed(issue, found.findings):
        return rewrites.successor(found, evidence) or rewrites.forerunner(found, evidence, issues)
    if both or same_author:
        return (both or same_author)[0]
    if found or not (evidence.is_caught_up(issue) and evidence.is_abandoned(old)):
        return None
    # The old results are lost, so only the issue's own keys and title can identify it.
    parts = {part for key in issue.findings for part in (origin_of(key), outcome_of(key))}
    filed = {key for other in issues for key in other.findings}
    unfiled = [f for f in tracked if f.stands and f.key not in filed]
    related = [f for f in unfiled if f.base and {origin_of(f.key), outcome_of(f.key)} & parts]
    related += (f for f in unfiled if issue.title.startswith(f"{f.case}: "))
    return next(iter(related), None) or next(reversed(same_change), None)


def gathered_after_rebase(issue: Issue, evidence: Evidence) -> tuple[str, ...]:
    """Return the present short hashes of the commits that share the issue."""
    commits: list[str] = []
    for short in issue.gathered:
        commits += sorted(evidence.acceptances.meant_by(short)) or [short]
    if gone := [commit for commit in commits if commit not in evidence.commits]:
        # These may be found by their findings' keys, or else by their code.
        moved = (f for f in evidence.findings.of(issue) if f.commit not in commits)
        by_keys = [finding.commit for finding in moved if evidence.gaps.is_located(finding)]
        commits = [commit for commit in commits if commit not in gone] + by_keys
        for short in gone:
            found = rewrites.trace(issue, evidence.gaps.full_hash(short), evidence)
            if found and (new := rewrites.successor(found, evidence)):
                commits.append(new.commit)
            elif not by_keys or (found and found.since):
                commits.append(short)
    return tuple(dict.fromkeys(commit[:SHORT_HASH] for commit in commits))


class End(NamedTuple):
    ending: Ending
    note: str
    fixed_by: str | None = None


def ending(issue: Issue, evidence: Evidence) -> End | None:
    """Return why the issue should close, or None. Only results that are there can close it."""
    commits = evidence.commits_of(issue)
    findings = evidence.findings.of(issue) if commits else []
    if evidence.unfixed(issue, findings) or not evidence.undecided.isdisjoint(commits):
        return None
    for commit in commits:
        if evidence.awaits_a_shard(commit, issue.runners) or not evidence.can_judge(issue, commit):
            return None
    for old in issue.gathered or [issue.commit or ""]:
        if not any(commit.startswith(old) for commit in commits):
            traced = _after_a_rewrite(issue, evidence.gaps.full_hash(old), evidence)
            if traced is None or evidence.unfixed(issue, traced):
                return None
            findings += traced
    if not (commits or findings):
        return End("void", "The commit is no longer on any branch, and neither is its regression.")
    if any(f.verdict == "inconclusive" and f.key in issue.findings for f in findings):
        return None  # the rematch that confirmed it is lost
    if commits and not evidence.has_keys(issue) and evidence.awaits_a_creep_check(issue.runners):
        return None
    return _end_of(issue, findings, evidence)


def _after_a_rewrite(issue: Issue, old: str, evidence: Evidence) -> list[Finding] | None:
    """Return a rewritten commit's findings: none if it was dropped, and None if that is unknown."""
    if not evidence.is_caught_up(issue):
        return None
    found = rewrites.trace(issue, old, evidence)
    if found and found.since:
        return found.findings
    return [] if evidence.is_abandoned(old) and (found or _is_undone(issue, evidence)) else None


def _is_undone(issue: Issue, evidence: Evidence) -> bool:
    """Return whether the newest code is that from before each of the issue's findings."""
    origins = set(map(code_digest, evidence.code_at(evidence.newest)))
    if not any(f.stands and f.metric in ("status", "hazard") for f in evidence.findings.all):
        origins.add(code_digest(None))
    return origins.issuperset(map(origin_of, issue.findings))


def _end_of(issue: Issue, findings: list[Finding], evidence: Evidence) -> End:
    """Return the reason to close an issue that none of its findings keeps open."""
    tracked = [finding for finding in findings if issue.tracks(finding)]
    if entry := next((evidence.acceptances.of(f) for f in tracked if not f.resolved_by), None):
        reason = f": {code(entry.reason)}" if entry.reason else "."
        return End("accepted", f"Accepted in `kernelwatch.yaml`{reason}")
    if tracked:
        last = max((f.resolved_by or "" for f in tracked), key=evidence.position.__getitem__)
        fix = f"`{last}`: {code(evidence.commits[last].subject)}"
        if all(_is_removed(finding, evidence) for finding in tracked):
            return End("removed", f"Removed, not fixed: it is no longer watched as of {fix}", last)
        if all(finding.resolution == "listed as known" for finding in tracked):
            return End("removed", f"Not fixed, but listed under `known_hazards` as of {fix}", last)
        return End("recovered", f"Recovered as of {fix}", last)
    verdicts = {finding.verdict for finding in findings}
    if "revert" in verdicts:
        returns = "This commit returns to the code from before an earlier regression"
        return End("void", f"{returns}, so it is a revert and no regression.")
    if "trade-off" in verdicts:
        faster = "A rematch shows that this commit made the case faster"
        return End("void", f"{faster}, so the rise is a trade-off.")
    return End("void", "With the present results and thresholds, this commit has no regression.")


def has_lost_its_fix(issue: Issue, evidence: Evidence) -> bool:
    """Return whether the fix has left the mainline, so that the regression stands again."""
    if not issue.fixed_by or issue.fixed_by in evidence.commits:
        return False
    standing = [f for commit in evidence.commits_of(issue) for f in evidence.findings.at(commit)]
    standing = [f for f in standing if f.stands and not evidence.gaps.unmeasured(f, f.commit)]
    is_judged = bool(standing) and not evidence.awaits_a_rematch(issue.runners)
    return is_judged and (
        evidence.is_abandoned(issue.fixed_by) or evidence.is_merged(issue.fixed_by)
    )


def _is_removed(finding: Finding, evidence: Evidence) -> bool:
    """Return whether the commit that ended the finding dropped its case, architecture or kernel."""
    kernel = finding.kernel
    for later in evidence.findings.in_series_of(finding.changed(metric="kernels")):
        if evidence.position[later.commit] <= evidence.position.get(finding.commit, -1):
            continue
        if later.previous_kernel == kernel:
            kernel = later.kernel
        elif (later.verdict, later.kernel, later.commit) == (
            "removed",
            kernel,
            finding.resolved_by,
        ):
            return not finding.needs_a_gpu
    for snapshot in evidence.snapshots_at(finding.resolved_by or ""):
        for case, measurement in snapshot.outline.cases.items():
            if case.startswith(f"{finding.case}/"):  # the finding is of a whole family
                return False
            archs = [target.arch for target in measurement.targets]
            if case == finding.case and (not archs or finding.arch in (None, *archs)):
                return False
    return True


def unreported_effects(issue: Issue, evidence: Evidence) -> list[Effect]:
    """Return the effects of later commits that the issue has not mentioned, oldest first."""
    groups: dict[tuple[str, EffectKind], dict[int, Finding]] = defaultdict(dict)
    for commit, kind, finding in _effects(issue, evidence):
        if _is_own_doing(commit, finding, evidence):
            groups[commit, kind][id(finding)] = finding
    effects = [
        Effect(kind, evidence.commits[commit], list(findings.values()))
        for (commit, kind), findings in groups.items()
    ]
    effects.sort(key=lambda effect: evidence.position[effect.commit.hash])
    return [effect for effect in effects if effect.id not in issue.told]


def _is_own_doing(commit: str, finding: Finding, evidence: Evidence) -> bool:
    """Return whether the effect is this commit's, and not perhaps that of an unmeasured one."""
    parent = evidence.commits[commit].parent
    is_judged = parent is not None and evidence.gaps.has_measured(parent, finding)
    return is_judged and not evidence.gaps.lost_for(finding)


def _effects(issue: Issue, evidence: Evidence) -> Iterator[tuple[str, EffectKind, Finding]]:
    commits = evidence.commits_of(issue)
    if not (commits and all(evidence.can_judge(issue, commit) for commit in commits)):
        return
    findings, keys = evidence.findings.of(issue), set(issue.findings)
    if not (unfixed := evidence.unfixed(issue, findings)):
        return
    for f in findings:
        if f.resolved_by and f.key in keys and f.resolution != "listed as known":
            yield f.resolved_by, "better", f
    for regression in (f for f in unfixed if f.metric not in ("status", "hazard")):
        later = [
            finding
            for finding in evidence.findings.in_series_of(regression)
            if evidence.position[finding.commit] > evidence.position[regression.commit]
            and not (finding.creep or issue.blames(finding.commit) or finding.key in keys)
        ]
        for count, finding in enumerate(later, 1):
            if evidence.unaccepted([finding]):
                yield finding.commit, "worse", finding
            elif finding.verdict in ("better", "faster") and _recovers(regression, later[:count]):
                yield finding.commit, "better", finding


def _recovers(regression: Finding, later: list[Finding]) -> bool:
    """Return whether the later changes leave the case better than the regression left it.

    Undoing only a later regression is not enough.
    """
    then, now = regression.after or 0, later[-1].after or 0
    if regression.metric == "throughput":  # rates from separate rematches compare only as ratios
        ratios = (f.after / f.before for f in later if f.after and f.before)
        return math.prod(ratios) > 1 + _LEAST_GAIN
    harm = RULES[regression.metric].harm
    return all(harm(int(was), int(now)) < 0 for was in (then, later[-1].before or 0))


def false_claim(issue: Issue, claim: str, evidence: Evidence) -> Effect | None:
    """Return what is still unfixed on the runners that have reached the commit claiming a fix."""
    after = [key for key, at in evidence.position.items() if at >= evidence.position[claim]]
    runners = {runner for commit in after for runner in evidence.runners_at(commit)}
    unfixed = [
        f for f in evidence.unfixed(issue, evidence.findings.of(issue)) if f.runner in runners
    ]
    effect = Effect("claimed", evidence.commits[claim], unfixed)
    waiting = evidence.awaits_a_rematch({f.runner for f in unfixed}, {f.case for f in unfixed})
    return effect if unfixed and not waiting and effect.id not in issue.told else None
