"""Findings from a results folder, kernelwatch's or any asv project's. It writes nothing."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from kernelwatch.config import load_config
from kernelwatch.errors import InputError
from kernelwatch.git import Repository
from kernelwatch.history.asv_series import read_history
from kernelwatch.history.lookups import MODULE
from kernelwatch.history.store import Store
from kernelwatch.records import Commit, Finding
from kernelwatch.report.steps import Detection
from kernelwatch.verdict.acceptance import Acceptances
from kernelwatch.verdict.stepped import judge_history

_MEND = "Name an asv results folder with --results, or run `kernelwatch nightly` first."


def detect(here: Path, results: Path | None) -> Detection:
    folder = results or _default_folder(here)
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.", _MEND)
    # The folder's own repository may hold only results, as a results branch's clone does.
    repositories = {each.root: each for each in map(_repository, (folder, here)) if each}
    lines = {root: _line(each) for root, each in repositories.items()}
    store = Store(folder)
    recorded = {s.commit.hash: s.commit for each in store.snapshots.values() for s in each}
    hashes = [[commit.hash for commit in line] for line in lines.values()]
    history = read_history(folder, hashes, [f"{MODULE}."] if recorded else [])
    if not history.series and not recorded:
        what = "only failed or skipped benchmarks" if history.files else "no readable asv results"
        raise InputError(f"{folder} holds {what}.", _MEND)
    kernels: Sequence[Finding] = ()
    accepted: Sequence[Finding] = ()
    if recorded:
        known = {root: sum(c.hash in recorded for c in line) for root, line in lines.items()}
        root = max(known, key=known.__getitem__, default=None)
        if root and known[root]:
            kernels, accepted = _of_kernels(lines[root], store, root)
        else:
            kernels, accepted = _of_kernels(_in_order(recorded), store, folder.absolute().parent)
    every = [*recorded.values(), *(commit for line in lines.values() for commit in line)]
    subjects = {commit.hash: commit.subject for commit in every}
    steps = judge_history(history)
    return Detection(history, steps, subjects, kernels, len(recorded), accepted=accepted)


def _of_kernels(
    line: Sequence[Commit], store: Store, root: Path
) -> tuple[list[Finding], list[Finding]]:
    """The findings, and apart from them the standing regressions that kernelwatch.yaml accepts."""
    from kernelwatch.pipeline.judging import judge_stored  # other projects need none of it

    config = load_config(root)
    findings = judge_stored(line, store, config).findings
    acceptances = Acceptances(config.accepted, line, store.snapshots, findings)
    parts: tuple[list[Finding], list[Finding]] = [], []
    for each in findings:
        parts[each.stands and acceptances.of(each) is not None].append(each)
    return parts


def _default_folder(here: Path) -> Path:
    from kernelwatch.history.asv_settings import asv_settings

    repository = _repository(here)
    nearest = (here / "asv.conf.json").exists() or (here / "results").is_dir()
    root = here if nearest or not repository else repository.root
    return root / str(asv_settings(root).get("results_dir", "results"))


def _repository(inside: Path) -> Repository | None:
    try:
        return Repository(inside)
    except InputError:
        return None


def _line(repository: Repository) -> list[Commit]:
    """A shallow clone has none, since its older results would be left out silently."""
    try:
        repository.require_full_history()
        return repository.history("HEAD")
    except InputError:
        return []


def _in_order(commits: Mapping[str, Commit]) -> list[Commit]:
    """With no repository: by date, but each after its parent."""
    ordered: dict[str, Commit] = {}
    for commit in sorted(commits.values(), key=lambda each: each.date):
        chain = [commit]
        while (parent := chain[-1].parent) and parent in commits and parent not in ordered:
            chain.append(commits[parent])
        ordered |= {each.hash: each for each in reversed(chain)}
    return list(ordered.values())
