"""A commit's files as they are measured: with backfilled families, and under today's names."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

from kernelwatch.base.digest import digest
from kernelwatch.builder.backfill import Backfill
from kernelwatch.builder.case_filter import CaseFilter
from kernelwatch.git.changes import Changes
from kernelwatch.project import Project
from kernelwatch.records import FormerNames, Names
from kernelwatch.suite.cases import Case, Family, Suite, read_suite
from kernelwatch.suite.commands import with_benchmarks
from kernelwatch.toolchain.compiler import Compiler


class CheckoutFolder:
    """The project's one folder for exported commits. Using it takes the project's lock."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._held: tuple[str, Path] | None = None
        self.suite = cache(self._read_suite)

    @contextmanager
    def export(self, revision: str) -> Iterator[Path]:
        """Hold the revision's files until the block ends. Blocks nest only for the same one."""
        outer = self._held
        if outer and outer[0] != revision:
            raise RuntimeError(f"{revision} cannot be exported while {outer[0]} is in use")
        folder = self._project.state / "checkout"
        self._held = outer or (revision, self._project.repository.export(revision, folder))
        try:
            yield self._held[1]
        finally:
            self._held = outer

    def _read_suite(self, revision: str) -> Suite:
        with self.export(revision) as tree:
            return read_suite(tree)


class Checkouts:
    def __init__(
        self,
        project: Project,
        compiler: Compiler,
        wanted: CaseFilter,
        stored_names: Names | None,
        manifest_commits: Sequence[str] = (),
        only: Family | None = None,
        with_asv_family: bool = False,
    ) -> None:
        """Take rename declarations and backfilled families from `manifest_commits`.

        The first of them wins. By default there is HEAD, which backfills only its ancestors. `only`
        takes the place of every commit's families. `with_asv_family` adds the project's own asv
        benchmarks as a family.
        """
        self._repository, self._folder = project.repository, CheckoutFolder(project)
        self._shard, self._only = wanted.shard, only
        is_inside = project.benchmarks.is_relative_to(project.root)
        has_family = with_asv_family and is_inside
        self._benchmarks = str(project.benchmarks.relative_to(project.root)) if has_family else None
        pinned = manifest_commits[0] if manifest_commits else None
        commits = dict.fromkeys(manifest_commits or [self._repository.resolve("HEAD")])
        self.newest = {c: Suite((), {}) if only else self._folder.suite(c) for c in commits}
        as_of = self._repository.committed(next(iter(commits)))
        stored_is_newer = stored_names and stored_names.as_of > as_of and not pinned
        # This is None as long as nothing has ever been renamed.
        self.names = stored_names if stored_is_newer else self._declared_names(stored_names, as_of)
        self._names = names = self.names or Names()
        export = self._folder.export
        backfill = Backfill(self._repository, compiler, export, self.newest, pinned, names, wanted)
        self.backfilled_tree = cache(backfill.tree_of)
        self.suite = cache(self._read_suite)

    def _declared_names(self, stored: Names | None, as_of: int) -> Names | None:
        """Collect the manifests' renames. A family with a broken manifest keeps its stored ones."""
        known = stored.lineages if stored else {}
        renames: dict[str, FormerNames] = {}
        for suite in reversed(self.newest.values()):
            renames |= {name: known[name] for name in suite.broken if name in known}
            renames |= {family.name: family.renames for family in suite.families if family.renames}
        return Names(as_of=as_of, lineages=renames) if renames or stored else None

    def tree(self, commit: str) -> AbstractContextManager[Path]:
        return self._folder.export(self.backfilled_tree(commit).tree)

    def _read_suite(self, commit: str) -> Suite:
        """Read the commit's suite, with today's case ids. Families keep their folders' names."""
        if self._only:
            return Suite((self._only,), {})
        tree, backfilled = self.backfilled_tree(commit)
        suite = self._folder.suite(tree)
        if self._benchmarks:
            with self._folder.export(tree) as exported:
                suite = with_benchmarks(suite, exported, self._benchmarks)
        new = self._names.renamed([case.id for case in suite.cases], self._shard)

        def renamed(case: Case) -> Case:
            return replace(case, id=new[case.id], named=case.id) if case.id in new else case

        families = [replace(f, cases=tuple(map(renamed, f.cases))) for f in suite.families]
        broken = {self._names.family(name, self._shard): why for name, why in suite.broken.items()}
        return Suite(tuple(families), {k: broken[k] for k in broken if k not in backfilled})

    def added_families(self, older: str, newer: str) -> set[str]:
        """Return the families that `newer` has of its own, and `older` only by backfill."""
        before, after = (self.backfilled_tree(commit).backfilled for commit in (older, newer))
        return before.keys() - after.keys()

    def changes(self, one: str, other: str) -> Changes:
        first, second = self.backfilled_tree(one), self.backfilled_tree(other)
        return self._repository.changes(first.tree, second.tree)

    def differs(self, one: str, other: str, paths: Iterable[str]) -> bool:
        return self.changes(one, other).touch(paths)

    def hash_of(self, commit: str, paths: Sequence[str]) -> str:
        """Return a hash of the commit's files at these paths, which changes as `differs` says."""
        trees, tree = self._repository.trees, self.backfilled_tree(commit).tree
        if "." in paths:
            return digest(trees.entries(tree))
        links = [row for row in trees.entries(tree, "-r").items() if row[1].startswith("120000")]
        return digest(trees.entries(tree, paths=paths), links)

    def read(self, commit: str, path: str) -> str:
        return self._repository.read(self.backfilled_tree(commit).tree, path)
