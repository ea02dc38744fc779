"""One issue per guilty commit: opened once, added to when there is news, closed when fixed."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from kernelwatch.records import Commit, Finding, Snapshot
from kernelwatch.report import issue as text
from kernelwatch.tracker.local import Issue, LocalTracker

Action = Literal["opened", "updated", "closed", "still open"]


@dataclass(frozen=True)
class Delivery:
    action: Action
    issue: Issue


def bring_up_to_date(
    tracker: LocalTracker,
    line: Sequence[Commit],
    findings: Sequence[Finding],
    snapshots_of: Callable[[str], Sequence[Snapshot]],
) -> list[Delivery]:
    """Each change to an issue is one atomic write, so it is safe to stop and repeat anywhere."""
    commits = {commit.hash: commit for commit in line}
    by_commit: dict[str, list[Finding]] = defaultdict(list)
    for finding in findings:
        by_commit[finding.commit].append(finding)
    issues = {issue.number: issue for issue in tracker.issues()}
    actions: dict[int, Action] = {}

    def save(action: Action, issue: Issue) -> None:
        tracker.save(issue)
        issues[issue.number], actions[issue.number] = issue, action

    for issue in list(issues.values()):
        if issue.state == "open" and issue.commit:
            if issue.commit not in commits and (moved := _rewritten(issue, findings)):
                save("updated", moved)
            current = issues[issue.number]
            if closed := _closed(current, by_commit.get(current.commit or "", []), commits):
                save("closed", closed)

    accepted = {
        key for i in issues.values() if i.state == "closed" and not i.resolved for key in i.findings
    }
    for hash_, context in by_commit.items():
        own = next((i for i in issues.values() if i.commit == hash_ and _is_live(i)), None)
        known = accepted.union(own.findings if own else ())
        news = [each for each in context if each.stands and each.key not in known]
        if not news or (own and own.state == "closed"):
            continue
        body = text.body(commits[hash_], news, context, snapshots_of(hash_))
        keys = tuple(dict.fromkeys(each.key for each in news))
        if own:
            grown = _with_note(own, f"More findings for this commit.\n\n{body}")
            save("updated", grown.model_copy(update={"findings": own.findings + keys}))
            continue
        if earlier := [i.number for i in issues.values() if set(keys) & set(i.findings)]:
            body += f"\nThis regression was seen before, in issue {earlier[-1]}.\n"
        number = max(issues, default=0) + 1
        title = text.title(commits[hash_], news)
        new = Issue(
            number=number, title=title, state="open", commit=hash_, findings=keys, body=body
        )
        save("opened", new)

    return [
        Delivery(actions.get(number, "still open"), issue)
        for number, issue in issues.items()
        if number in actions or issue.state == "open"
    ]


def _is_live(issue: Issue) -> bool:
    """Open, or closed by a person, who has thereby accepted the commit."""
    return issue.state == "open" or not issue.resolved


def _with_note(issue: Issue, note: str) -> Issue:
    return issue.model_copy(update={"body": f"{issue.body.rstrip()}\n\n---\n\n{note.rstrip()}\n"})


def _rewritten(issue: Issue, findings: Sequence[Finding]) -> Issue | None:
    """After a rebase, the same findings turn up under another hash."""
    same = [each for each in findings if each.key in issue.findings]
    if not same:
        return None
    commit = next((each for each in same if each.stands), same[-1]).commit
    moved = _with_note(issue, f"History was rewritten; the commit is now `{commit}`.")
    return moved.model_copy(update={"commit": commit})


def _closed(issue: Issue, own: Sequence[Finding], commits: Mapping[str, Commit]) -> Issue | None:
    if issue.resolved or any(each.stands for each in own):  # resolved: a person reopened it
        return None
    fixes = {each.resolved_by for each in own}
    if fixed_by := [commit for hash_, commit in commits.items() if hash_ in fixes]:
        last = fixed_by[-1]
        note = f"Recovered, or the case removed, in `{last.hash}`: {text.code(last.subject)}"
    elif any(each.verdict == "trade-off" for each in own):
        note = "A rematch shows that this commit made the case faster, so the rise is a trade-off."
    else:
        return None  # no evidence either way, as when its results are not here
    return _with_note(issue, note).model_copy(update={"state": "closed", "resolved": True})
