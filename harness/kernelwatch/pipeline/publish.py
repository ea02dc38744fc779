"""Stored results -> the site: asv's graphs, and our page of explanations."""

from collections.abc import Sequence

from kernelwatch.history import site
from kernelwatch.history.store import Store
from kernelwatch.pipeline.judging import judge_stored
from kernelwatch.project import Project
from kernelwatch.records import Finding
from kernelwatch.report.page import explanations_page
from kernelwatch.verdict.events import runner_events


def pages(project: Project, store: Store, findings: Sequence[Finding] | None = None) -> site.Pages:
    """`findings` spares a second judging, where `deliver` has just done it."""
    line = project.repository.history("HEAD")
    if findings is None:
        findings = judge_stored(line, store, project.config).findings
    events = runner_events(store.snapshots, project.config)
    return {"Explanations": explanations_page(line, findings, store.snapshots, events)}
