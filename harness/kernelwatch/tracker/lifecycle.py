"""One issue per guilty commit: opened once, added to when there is news, closed when fixed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from kernelwatch.records import Finding, family_of, origin_of, outcome_of
from kernelwatch.report import issue as text
from kernelwatch.report import notes
from kernelwatch.report.markdown import fitted
from kernelwatch.report.wording import worst_first
from kernelwatch.tracker import changes
from kernelwatch.tracker.evidence import Evidence
from kernelwatch.tracker.issue import Issue, RefusedError, Tracker

__all__ = ["Action", "Delivery", "Evidence", "bring_up_to_date"]
Action = Literal["opened", "updated", "closed", "still open"]
MOST_GATHERED = 300  # commits in one issue; any more wait for the next delivery


@dataclass(frozen=True)
class Delivery:
    action: Action
    issue: Issue


@dataclass
class _Draft:
    """An issue as it will be. One delivery makes one change to it, and so one notification."""

    issue: Issue
    saved: Issue | None = None
    notes: list[str] = field(default_factory=list)
    news: list[Finding] = field(default_factory=list)

    def change(self, note: str = "", **values: object) -> None:
        self.issue = self.issue.model_copy(update=values)
        self.notes += [note] * bool(note)

    def add(self, news: Sequence[Finding], note: str = "") -> None:
        self.news += news
        keys = (*self.issue.findings, *(each.key for each in worst_first(news)))
        runners = {*self.issue.runners, *(each.runner for each in news)}
        self.change(note, findings=tuple(dict.fromkeys(keys)), runners=tuple(sorted(runners)))


def bring_up_to_date(tracker: Tracker, evidence: Evidence) -> list[Delivery]:
    """All follows from the evidence and the issues, so it is safe to stop and repeat anywhere."""
    return _Delivering(tracker, evidence).run()


class _Delivering:
    def __init__(self, tracker: Tracker, evidence: Evidence) -> None:
        self._tracker, self._evidence = tracker, evidence
        self._drafts = [_Draft(each, each) for each in tracker.issues()]
        self._refusals: list[RefusedError] = []

    def run(self) -> list[Delivery]:
        evidence = self._evidence
        for draft in self._drafts:
            if (draft.issue.commit or draft.issue.gathered) and not draft.issue.resolved:
                self._follow(draft)
        for commit in dict.fromkeys(f.commit for f in evidence.all_findings if evidence.stands(f)):
            self._place(commit)
        self._gather()
        # The new ones first, so that comments can name them.
        new = [draft for draft in self._drafts if not draft.saved]
        old = [draft for draft in self._drafts if draft.saved]
        done = []
        for draft in (*new, *old):
            try:
                done.append(self._save(draft))
            except RefusedError as refusal:
                self._refusals.append(refusal)
        if self._refusals:
            raise self._refusals[0]
        return sorted(filter(None, done), key=lambda each: each.issue.number)

    def _follow(self, draft: _Draft) -> None:
        evidence, is_open = self._evidence, draft.issue.state == "open"
        if new := changes.moved_to(draft.issue, evidence):
            title = draft.issue.title.replace((draft.issue.commit or "")[:8], new[:8])
            draft.change(f"The commit at fault is now `{new}`." * is_open, commit=new, title=title)
        claim = None if is_open else evidence.claims(draft.issue)
        if not (is_open or claim):
            return
        if end := changes.ending(draft.issue, evidence):
            how, note = end
            if is_open or how != "accepted":
                draft.change(note * is_open, state="closed", ending=how, resolved=how != "accepted")
        elif claim and (untrue := changes.false_claim(draft.issue, claim, evidence)):
            self._tell(draft, untrue)

    def _place(self, commit: str) -> None:
        """Finds an issue for each finding that none has told of."""
        evidence = self._evidence
        standing = list(filter(evidence.stands, evidence.findings[commit]))
        for draft in self._drafts:
            if not draft.issue.commit and text.is_title_of(draft.issue.title, standing):
                draft.change(commit=commit)  # an edit had cost it its memory
                draft.add(standing)
        news = standing
        for draft in self._drafts:
            news = _not_covered(draft.issue, news, evidence) if news else []
        for draft in (each for each in self._drafts if each.issue.state == "open"):
            if worse := [each for each in news if _is_same_creep(draft.issue, each, evidence)]:
                news = [each for each in news if each not in worse]
                draft.add(worse, f"More of this creep.\n\n{self._body(worse)}")
        if not news:
            return
        if own := next((d for d in self._drafts if _is_open_for(d.issue, commit)), None):
            elsewhere = all(each.runner not in own.issue.runners for each in news)
            lead = "Seen on another runner." if elsewhere else "More findings for this commit."
            own.add(news, f"{lead}\n\n{self._body(news)}")
            return
        body, keys = self._body(news), {each.key for each in news}
        if earlier := [d.saved for d in self._drafts if d.saved and keys & set(d.issue.findings)]:
            again = self._tracker.reference(earlier[-1].number)
            body += f"\nThis regression was seen before, in {again}.\n"
        title = text.title(evidence.commits[commit], news)
        draft = _Draft(Issue(number=0, title=title, state="open", commit=commit, body=body))
        draft.add(news)
        self._drafts.append(draft)

    def _gather(self) -> None:
        """The worst commits get an issue each, up to the cap. The others share one."""
        new = {id(worst_first(d.news)[0]): d for d in self._drafts if not d.saved}
        ranked = [new[id(f)] for f in worst_first([worst_first(d.news)[0] for d in new.values()])]
        if not (rest := ranked[self._evidence.config.issues.most_new :]):
            return
        self._drafts = [each for each in self._drafts if not any(each is other for other in rest)]
        rest = rest[:MOST_GATHERED]
        rows = [(self._evidence.commits[each.news[0].commit], each.news) for each in rest]
        body, news = notes.gathering(rows), [f for each in rest for f in each.news]
        with_room = (
            each
            for each in self._drafts
            if each.issue.state == "open"
            and 0 < len(each.issue.gathered) <= MOST_GATHERED - len(rest)
        )
        if draft := next(with_room, None):
            draft.add(news, body)
        else:
            title = "Regressions in more commits than one delivery files"
            draft = _Draft(Issue(number=0, title=title, state="open", body=body))
            draft.add(news)
            self._drafts.append(draft)
        draft.change(gathered=(*draft.issue.gathered, *(commit.hash[:12] for commit, _ in rows)))

    def _save(self, draft: _Draft) -> Delivery | None:
        if draft.issue.state == "open" and not draft.issue.resolved:
            for later in changes.since(draft.issue, self._evidence):
                self._tell(draft, later)
        if not draft.saved:
            body = fitted([draft.issue.body.rstrip(), *draft.notes], text.MOST_TEXT, "\n\n---\n\n")
            families = list(dict.fromkeys(family_of(f.case) for f in worst_first(draft.news)))
            draft.change(body=f"{body}\n")
            draft.issue = draft.saved = self._tracker.create(draft.issue, families)
            return Delivery("opened", draft.issue)
        if draft.issue != draft.saved:
            note = fitted(draft.notes, text.MOST_TEXT, "\n\n---\n\n")
            draft.issue = self._tracker.update(draft.saved, draft.issue, note)
        if draft.issue.state != draft.saved.state:
            return Delivery("closed", draft.issue)
        if draft.notes:
            return Delivery("updated", draft.issue)
        return Delivery("still open", draft.issue) if draft.issue.state == "open" else None

    def _tell(self, draft: _Draft, later: changes.Later) -> None:
        filed = (d.saved for d in self._drafts if d.saved and later.kind == "worse")
        own = next((each for each in filed if _is_open_for(each, later.commit.hash)), None)
        see = self._tracker.reference(own.number) if own else None
        note = notes.later(later.kind, later.commit, later.findings, see)
        draft.change(note, told=(*draft.issue.told, later.id))

    def _body(self, news: list[Finding]) -> str:
        evidence, commit = self._evidence, news[0].commit
        subjects = {step: evidence.commits[step].subject for f in news for step, _ in f.creep}
        context = evidence.findings[commit], evidence.snapshots[commit]
        links = text.Links(self._tracker.commit_address(commit), evidence.config.issues.dashboard)
        return text.body(evidence.commits[commit], news, *context, subjects, links)


def _is_open_for(issue: Issue, commit: str) -> bool:
    return issue.state == "open" and issue.blames(commit)


def _not_covered(issue: Issue, findings: list[Finding], evidence: Evidence) -> list[Finding]:
    """Of one commit's findings, those that this issue has not told, nor a person accepted by it."""
    keys = set(issue.findings)
    outcomes = set(map(outcome_of, keys)) if issue.accepted else set()

    def is_covered(finding: Finding) -> bool:
        if issue.blames(finding.commit):
            elsewhere = finding.needs_a_gpu and finding.runner not in issue.runners
            is_told = finding.key in keys or issue.overfull
            return issue.accepted or (is_told and not (elsewhere and issue.state == "open"))
        if issue.accepted and finding.metric != "status":  # a return to the accepted code
            return outcome_of(finding.key) in outcomes
        if finding.key not in keys or not (issue.accepted or issue.state == "open"):
            return False
        # The same fault as another runner first saw it, unless that one has since been fixed.
        return not any(f.key == finding.key and f.resolved_by for f in evidence.of(issue))

    return [each for each in findings if not is_covered(each)]


def _is_same_creep(issue: Issue, finding: Finding, evidence: Evidence) -> bool:
    """It has gone further, or another runner has seen it from the same baseline."""
    if not finding.creep:
        return False
    creeps = (each for each in evidence.of(issue) if each.creep and each.stands)
    baselines = {origin_of(each.key) for each in creeps if each.key in issue.findings}
    return finding.continues in issue.findings or origin_of(finding.key) in baselines
