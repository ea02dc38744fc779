"""Stored results -> the site: asv's graphs, and our page of explanations."""

from kernelwatch.history import site
from kernelwatch.history.store import Store
from kernelwatch.project import Project
from kernelwatch.report.page import explanations_page
from kernelwatch.verdict.causes import by_change
from kernelwatch.verdict.judge import judge


def pages(project: Project, store: Store) -> site.Pages:
    line = project.repository.history("HEAD")
    records = (store.snapshots, store.rematches, project.config, by_change(store.analyses))
    return {
        "Explanations": explanations_page(line, judge(line, *records).findings, store.snapshots)
    }
