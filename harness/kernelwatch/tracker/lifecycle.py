"""One issue per guilty commit: opened once, added to when there is news, closed when fixed."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from kernelwatch.records import Commit, Finding, Snapshot, origin_of, outcome_of
from kernelwatch.report import issue as text
from kernelwatch.tracker.local import Issue, LocalTracker
from kernelwatch.verdict.judge import Judgement

Action = Literal["opened", "updated", "closed", "still open"]


@dataclass(frozen=True)
class Delivery:
    action: Action
    issue: Issue


class Evidence:
    """All that is known, by commit. `is_abandoned` tells whether no branch or tag has a commit."""

    def __init__(
        self,
        line: Sequence[Commit],
        judgement: Judgement,
        snapshots: Mapping[str, Sequence[Snapshot]],
        is_abandoned: Callable[[str], bool],
    ) -> None:
        self.commits = {commit.hash: commit for commit in line}
        self.newest = line[-1].hash
        self.all_findings = judgement.findings
        self.undecided = {change.after.commit for change in judgement.owed}
        self.is_abandoned = is_abandoned
        self.findings: dict[str, list[Finding]] = defaultdict(list)
        self.snapshots: dict[str, list[Snapshot]] = defaultdict(list)
        for finding in judgement.findings:
            self.findings[finding.commit].append(finding)
        for snapshot in (each for runner in snapshots.values() for each in runner):
            self.snapshots[snapshot.commit.hash].append(snapshot)

    def runners_at(self, commit: str) -> set[str]:
        return {snapshot.runner.id for snapshot in self.snapshots[commit]}


def bring_up_to_date(tracker: LocalTracker, evidence: Evidence) -> list[Delivery]:
    """Each change to an issue is one atomic write, so it is safe to stop and repeat anywhere."""
    issues = {issue.number: issue for issue in tracker.issues()}
    actions: dict[int, Action] = {}

    def save(action: Action | None, issue: Issue) -> None:
        tracker.save(issue)
        issues[issue.number] = issue
        if action:
            is_new = action == "updated" and actions.get(issue.number) == "opened"
            actions[issue.number] = "opened" if is_new else action

    for number in [n for n, issue in issues.items() if issue.commit and not issue.resolved]:
        is_open = issues[number].state == "open"
        if moved := _moved(issues[number], evidence):
            save("updated" if is_open else None, moved)
        if is_open and (reason := _reason_to_close(issues[number], evidence)):
            save("closed", _with_note(issues[number], reason, state="closed", resolved=True))

    for commit in dict.fromkeys(each.commit for each in evidence.all_findings if each.stands):
        standing = (each for each in evidence.findings[commit] if each.stands)
        news = [f for f in standing if not any(_covers(i, f, evidence) for i in issues.values())]
        for issue in [each for each in issues.values() if each.state == "open"]:
            if worse := [each for each in news if _is_same_creep(issue, each, evidence)]:
                news = [each for each in news if each not in worse]
                save("updated", _added(issue, "More of this creep.", worse, evidence))
        if news:
            save(*_filed(evidence.commits[commit], news, list(issues.values()), evidence))

    return [
        Delivery(actions.get(number, "still open"), issue)
        for number, issue in issues.items()
        if number in actions or issue.state == "open"
    ]


def _covers(issue: Issue, finding: Finding, evidence: Evidence) -> bool:
    """Has this issue said, or a person accepted, all that the finding would say?"""
    accepted = issue.state == "closed" and not issue.resolved
    if issue.commit == finding.commit:
        return accepted or finding.key in issue.findings
    if accepted and finding.metric != "status":  # a return to the accepted code
        return outcome_of(finding.key) in map(outcome_of, issue.findings)
    if finding.key not in issue.findings or not (accepted or issue.state == "open"):
        return False
    # The same fault as another runner first saw it, unless that one has since been fixed.
    earlier = evidence.findings[issue.commit or ""]
    return not any(each.key == finding.key and each.resolved_by for each in earlier)


def _is_same_creep(issue: Issue, finding: Finding, evidence: Evidence) -> bool:
    """It has gone further, or another runner has seen it from the same baseline."""
    creeps = (each for each in evidence.findings[issue.commit or ""] if each.creep and each.stands)
    baselines = {origin_of(each.key) for each in creeps if each.key in issue.findings}
    return finding.continues in issue.findings or (
        bool(finding.creep) and origin_of(finding.key) in baselines
    )


def _body(news: list[Finding], evidence: Evidence) -> str:
    commit = news[0].commit
    subjects = {step: evidence.commits[step].subject for f in news for step, _ in f.creep}
    context = evidence.findings[commit], evidence.snapshots[commit]
    return text.body(evidence.commits[commit], news, *context, subjects)


def _added(issue: Issue, lead: str, news: list[Finding], evidence: Evidence) -> Issue:
    return _with_note(
        issue,
        f"{lead}\n\n{_body(news, evidence)}",
        findings=tuple(dict.fromkeys((*issue.findings, *(each.key for each in news)))),
        runners=tuple(sorted({*issue.runners, *(each.runner for each in news)})),
    )


def _filed(
    commit: Commit, news: list[Finding], issues: list[Issue], evidence: Evidence
) -> tuple[Action, Issue]:
    if own := next((i for i in issues if i.commit == commit.hash and i.state == "open"), None):
        return "updated", _added(own, "More findings for this commit.", news, evidence)
    body = _body(news, evidence)
    keys = tuple(dict.fromkeys(each.key for each in news))
    runners = {each.runner for each in news}
    if earlier := [each.number for each in issues if set(keys) & set(each.findings)]:
        body += f"\nThis regression was seen before, in issue {earlier[-1]}.\n"
    return "opened", Issue(
        number=max((each.number for each in issues), default=0) + 1,
        title=text.title(commit, news),
        state="open",
        commit=commit.hash,
        runners=tuple(sorted(runners)),
        findings=keys,
        body=body,
    )


def _with_note(issue: Issue, note: str, **changes: object) -> Issue:
    body = f"{issue.body.rstrip()}\n\n---\n\n{note.rstrip()}\n"
    return issue.model_copy(update={"body": body, **changes})


def _moved(issue: Issue, evidence: Evidence) -> Issue | None:
    """After a rebase or a merge, or once older commits are measured, the blame may move."""
    old = issue.commit or ""
    if evidence.findings[old] or old in evidence.undecided:
        return None
    same = [each for each in evidence.all_findings if each.key in issue.findings]
    if old in evidence.commits:  # a later commit with the same keys is a return, not a move
        order = list(evidence.commits)
        same = [each for each in same if order.index(each.commit) < order.index(old)]
    elif not same and evidence.snapshots[old]:  # rebased onto other code, so with new fingerprints
        was = _authorship(evidence.snapshots[old][0].commit)
        same = [f for f in evidence.all_findings if _authorship(evidence.commits[f.commit]) == was]
    if not same:
        return None
    new = next((each for each in same if each.stands), same[-1]).commit
    title = issue.title.replace(old[:8], new[:8])
    return _with_note(issue, f"The commit at fault is now `{new}`.", commit=new, title=title)


def _authorship(commit: Commit) -> tuple[str, int, str]:
    return commit.author, commit.date, commit.subject


def _reason_to_close(issue: Issue, evidence: Evidence) -> str | None:
    """None also where the evidence is missing, as when a runner's results are not here."""
    commit = issue.commit or ""
    if commit not in evidence.commits:
        caught_up = evidence.runners_at(evidence.newest).issuperset(issue.runners)
        gone = caught_up and not evidence.undecided and evidence.is_abandoned(commit)
        return "The commit is no longer on any branch." if gone else None
    own = evidence.findings[commit]
    judged = evidence.runners_at(commit).issuperset(issue.runners)
    if not judged or commit in evidence.undecided or any(each.stands for each in own):
        return None
    fixes = {each.resolved_by for each in own}
    if fixed_by := [each for each in evidence.commits.values() if each.hash in fixes]:
        last = fixed_by[-1]
        return f"Recovered, or no longer watched, as of `{last.hash}`: {text.code(last.subject)}"
    if any(each.verdict == "trade-off" for each in own):
        return "A rematch shows that this commit made the case faster, so the rise is a trade-off."
    return "With the present results and thresholds, this commit has no regression."
