"""What has become of an issue's findings since it was filed."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

from kernelwatch.records import Commit, Finding, digest
from kernelwatch.report.markdown import code
from kernelwatch.sass.occupancy import register_steps
from kernelwatch.tracker.evidence import Evidence, authorship
from kernelwatch.tracker.issue import Ending, Issue


class Later(NamedTuple):
    """A later commit's effect on the cases of an issue that still stands."""

    kind: Literal["worse", "better", "claimed"]
    commit: Commit
    findings: list[Finding]

    @property
    def id(self) -> str:
        return digest(self.kind, authorship(self.commit))[:8]


def moved_to(issue: Issue, evidence: Evidence) -> str | None:
    """After a rebase or a merge, or once older commits are measured, the blame may move."""
    old = issue.commit
    if not old or evidence.findings[old] or old in evidence.undecided:
        return None
    keys = set(issue.findings)
    same = [each for each in evidence.all_findings if each.key in keys]
    if old in evidence.commits:  # a later commit with the same keys is a return, not a move
        same = [each for each in same if evidence.position[each.commit] < evidence.position[old]]
    elif not same and evidence.snapshots[old]:  # rebased onto other code, so with new fingerprints
        was = authorship(evidence.snapshots[old][0].commit)
        same = [f for f in evidence.all_findings if authorship(evidence.commits[f.commit]) == was]
    return next((each for each in same if each.stands), same[-1]).commit if same else None


def ending(issue: Issue, evidence: Evidence) -> tuple[Ending, str] | None:
    """None also where the evidence is missing, as when a runner's results are not here."""
    own = evidence.of(issue)
    if issue.commit in evidence.commits:
        judged = evidence.runners_at(issue.commit).issuperset(issue.runners)
        is_known = judged and issue.commit not in evidence.undecided
    else:
        caught_up = evidence.runners_at(evidence.newest).issuperset(issue.runners)
        is_known = caught_up and not evidence.undecided
        if issue.commit:
            gone = is_known and evidence.is_abandoned(issue.commit)
            return ("void", "The commit is no longer on any branch.") if gone else None
        # Those that it gathers may be on another branch.
        is_known &= bool(own) or all(map(evidence.is_abandoned, issue.gathered))
    if not is_known or any(map(evidence.stands, own)):
        return None
    if entry := next((evidence.acceptance(each) for each in own if each.stands), None):
        return "accepted", "Accepted in `kernelwatch.yaml`" + (
            f": {code(entry.reason)}" if entry.reason else "."
        )
    if ended := [each for each in own if each.resolved_by]:
        last = max((each.resolved_by or "" for each in ended), key=evidence.position.__getitem__)
        fix = f"`{last}`: {code(evidence.commits[last].subject)}"
        if all(_is_removed(each, evidence) for each in ended):
            return "removed", f"Removed, and not mended: it is no longer watched as of {fix}"
        return "recovered", f"Recovered as of {fix}"
    if any(each.verdict == "trade-off" for each in own):
        faster = "A rematch shows that this commit made the case faster"
        return "void", f"{faster}, so the rise is a trade-off."
    return "void", "With the present results and thresholds, this commit has no regression."


def _is_removed(finding: Finding, evidence: Evidence) -> bool:
    def has_it(snapshot_cases: dict[str, set[str]]) -> bool:
        if any(case.startswith(f"{finding.case}/") for case in snapshot_cases):  # a whole family
            return True
        archs = snapshot_cases.get(finding.case)
        return archs is not None and (not archs or finding.arch in (None, *archs))

    return not any(
        has_it({case: {t.arch for t in each.targets} for case, each in snapshot.cases.items()})
        for snapshot in evidence.snapshots[finding.resolved_by or ""]
    )


def since(issue: Issue, evidence: Evidence) -> list[Later]:
    """What it has not told yet, the oldest first."""
    groups: dict[tuple[str, Literal["worse", "better"]], list[Finding]] = defaultdict(list)
    for commit, kind, finding in _effects(issue, evidence):
        groups[commit, kind].append(finding)
    found = (Later(kind, evidence.commits[at], own) for (at, kind), own in groups.items())
    untold = (each for each in found if each.id not in issue.told)
    return sorted(untold, key=lambda each: evidence.position[each.commit.hash])


def _effects(
    issue: Issue, evidence: Evidence
) -> Iterator[tuple[str, Literal["worse", "better"], Finding]]:
    def series(finding: Finding) -> object:
        return finding.case, finding.arch, finding.metric, finding.needs_a_gpu and finding.runner

    own, keys = evidence.of(issue), set(issue.findings)
    yield from ((f.resolved_by, "better", f) for f in own if f.resolved_by and f.key in keys)
    by_degree = (f for f in own if evidence.stands(f) and f.metric not in ("status", "hazard"))
    began = {series(f): evidence.position[f.commit] for f in by_degree}
    later = [
        each
        for each in evidence.all_findings
        if evidence.position[each.commit] > began.get(series(each), len(evidence.position))
        and not (each.creep or issue.blames(each.commit) or each.key in keys)
    ]
    fixes_of_others = {(series(each), each.resolved_by) for each in later}
    for each in later:
        if evidence.stands(each):
            yield each.commit, "worse", each
        elif _is_a_gain(each) and (series(each), each.commit) not in fixes_of_others:
            yield each.commit, "better", each


def _is_a_gain(finding: Finding) -> bool:
    if finding.metric == "registers" and finding.verdict == "better":
        return len({register_steps(int(each or 0)) for each in (finding.before, finding.after)}) > 1
    return finding.verdict in ("better", "faster")


def false_claim(issue: Issue, claim: str, evidence: Evidence) -> Later | None:
    """What stands on the runners that have measured the commit that says it fixes the issue."""
    after = [key for key, at in evidence.position.items() if at >= evidence.position[claim]]
    runners = {runner for each in after for runner in evidence.runners_at(each)}
    standing = [f for f in evidence.of(issue) if evidence.stands(f) and f.runner in runners]
    found = Later("claimed", evidence.commits[claim], standing)
    return found if standing and not evidence.undecided and found.id not in issue.told else None
