"""Stored results -> issues. It needs no GPU and runs no commit's code."""

from dataclasses import dataclass

from kernelwatch.history.store import Store
from kernelwatch.pipeline.judging import judge_stored
from kernelwatch.project import Project
from kernelwatch.records import Finding
from kernelwatch.report.summary import IssueLine
from kernelwatch.tracker.lifecycle import Evidence, bring_up_to_date
from kernelwatch.tracker.local import LocalTracker


@dataclass(frozen=True)
class Delivered:
    issues: tuple[IssueLine, ...]
    standing: tuple[Finding, ...]
    owed_rematches: int
    findings: tuple[Finding, ...] = ()  # all of them


def deliver(project: Project, store: Store) -> Delivered:
    line = project.repository.history("HEAD")
    judgement = judge_stored(line, store, project.config)

    evidence = Evidence(line, judgement, store.snapshots, project.repository.is_abandoned)
    tracker = LocalTracker(project.issues)
    issues = tuple(
        IssueLine(
            action=each.action,
            number=each.issue.number,
            title=each.issue.title,
            commit=each.issue.commit,
            address=str(tracker.address(each.issue.number)),
        )
        for each in bring_up_to_date(tracker, evidence)
    )
    standing = tuple(finding for finding in judgement.findings if finding.stands)
    return Delivered(issues, standing, len(judgement.owed), judgement.findings)
