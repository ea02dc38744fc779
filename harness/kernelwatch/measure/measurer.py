"""Builds, times, rematches and explains commits. It stores nothing, and needs the project lock."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from kernelwatch.backends.skips import skip_if_backfill_fails
from kernelwatch.base.grouping import grouped
from kernelwatch.base.threads import thread_pool
from kernelwatch.builder.case_filter import CaseFilter
from kernelwatch.builder.checkout import Checkouts
from kernelwatch.builder.commits import CommitBuilds
from kernelwatch.builder.compilers import open_compiler, other_compilers
from kernelwatch.explain.changes import explain_changes
from kernelwatch.explain.kernels import import_lane_rules
from kernelwatch.gpu.method import sampling
from kernelwatch.measure.context import RunnerContext
from kernelwatch.measure.runner_identity import Identity
from kernelwatch.project import Project
from kernelwatch.records import (
    Analysis,
    Changed,
    Explanation,
    Failure,
    Match,
    Rematch,
    Snapshot,
    Toolchain,
    family_of,
)
from kernelwatch.records.counters import Counters
from kernelwatch.sass import resources
from kernelwatch.store.store import Store
from kernelwatch.suite.cases import Family
from kernelwatch.verdict.speed import is_worth_profiling
from kernelwatch.verdict.timeline import Change

if TYPE_CHECKING:  # they are slow to import, and needed only with a GPU
    from kernelwatch.measure.commands import CommandTimings
    from kernelwatch.measure.profiler import Profiler
    from kernelwatch.measure.timings import GpuTimings


@dataclass(frozen=True)
class Measurer:
    context: RunnerContext
    checkouts: Checkouts
    builds: CommitBuilds
    timings: "GpuTimings | None"  # None without a GPU
    commands: "CommandTimings | None" = None
    profiler: "Profiler | None" = None

    @contextmanager
    def preparing(self, commit: str) -> Iterator[None]:
        """Get ready to time the commit's first case, and to explain it, while the block runs."""
        with self.checkouts.tree(commit) as tree, thread_pool() as pool, ExitStack() as stack:
            if (suite := self.builds.suite(commit)).families:
                pool.submit(import_lane_rules)
            # A command would wait for the GPU's lock, which the worker holds.
            if self.timings and suite.launched and not suite.commands:
                stack.enter_context(self.timings.preparing(tree, suite.launched[0]))
            yield

    def measure(
        self,
        commit: str,
        to_time: Collection[str] | None = None,
        against: str | None = None,
        known: Snapshot | None = None,
    ) -> Snapshot:
        """Build every case, and time those in `to_time`, by default all.

        `against` is the older commit of the rematches that will follow. They are run right away,
        while the worker still has each case's buffers. Commands always run, or come from the cache.
        `known` is an earlier snapshot of this commit or its parent, which their cases continue.
        """
        older, built = self.builds.of(against) if against else None, self.builds.of(commit)
        measurements = dict(built.measurements)
        if self.timings and (to_time is None or to_time):
            with self.checkouts.tree(commit) as tree:
                measurements |= self.timings.time(tree, built, commit, to_time, older)
        backfilled = self.checkouts.backfilled_tree(commit).backfilled
        broken = {
            f: Failure(kind="manifest", message=str(e)) for f, e in built.suite.broken.items()
        }
        if self.commands and built.suite.commands:
            ran = self.commands.measure(commit, known)
            kept = {case: m for case, m in measurements.items() if case not in ran.replaced}
            measurements = kept | ran.measurements
            broken |= {f: failure for f, failure in ran.broken.items() if f not in backfilled}
        for case, measurement in measurements.items():
            if family_of(case) in backfilled:
                measurements[case] = skip_if_backfill_fails(measurement)
        return Snapshot(
            **self.context.origin(self.context.project.repository.commit(commit)),
            architectures=self.builds.default_archs,
            shard=self.builds.wanted.shard,
            names=self.checkouts.names,
            inputs=built.inputs,
            borrowed=backfilled,
            broken_families=broken,
            measurements=tuple(measurements.values()),
        )

    def rematch(self, changes: Sequence[Change], among: int | None = None) -> Rematch:
        """Rematch the changes of one commit. Both sides run on that commit's workload.

        `among` is the number of rematches for the Bonferroni correction, by default just these.
        """
        assert self.timings
        commit = changes[0].after.snapshot.commit
        among = among or len({change.identity for change in changes})
        changes, of_commands = _by_kind(changes)
        matches = self.commands.rematch(of_commands, among) if self.commands else []
        if changes:
            older = [self.builds.of(change.before.commit) for change in changes]
            newer = self.builds.of(commit.hash)
            sides = {key: side for built in (*older, newer) for key, side in built.sides.items()}
            wanted = list(dict.fromkeys(change.identity for change in changes))
            with self.checkouts.tree(commit.hash) as tree:
                played = self.timings.rematch(tree, newer, sides, wanted, among)
            matches += self._with_counters(played, changes)
        return Rematch(**self.context.origin(commit), matches=tuple(matches))

    def _with_counters(self, matches: Sequence[Match], changes: Sequence[Change]) -> list[Match]:
        """Profile both sides of each match that shows a change."""
        from kernelwatch.measure.profiler import BuiltChange

        assert self.timings and self.profiler
        commit, config = changes[0].after.commit, self.context.project.config
        bases = {change.identity: change.before.commit for change in changes}
        newer, counters = self.builds.of(commit), dict[Changed, Counters]()
        confirmed = grouped((m for m in matches if is_worth_profiling(m, config)), lambda m: m.case)
        for family in newer.suite.launched:
            wanted = {}
            for case, match in ((c, m) for c in family.cases for m in confirmed.get(c.id, ())):
                key = case.id, match.before, match.after
                older, read = self.builds.of(bases[key]), self.checkouts.read
                old, new = older.find(case.id, match.before), newer.find(case.id, match.after)
                if old and new:
                    sides = older.sides[match.before], newer.sides[match.after]
                    sources = partial(read, bases[key]), partial(read, commit)
                    wanted[key] = BuiltChange(case, sides, (old, new), sources)
            if wanted:
                with self.checkouts.tree(commit) as tree:
                    counters |= self.profiler.of_family(tree, family, self.timings.gate, wanted)
        return [
            match.model_copy(
                update={"counters": counters.get((match.case, match.before, match.after))}
            )
            for match in matches
        ]

    def analyse(self, changes: Sequence[Change]) -> Analysis:
        """Explain the changes of one commit from their binaries, which are usually cached."""
        commit, read = changes[0].after.snapshot.commit, self.checkouts.read
        changes, of_commands = _by_kind(changes)
        explanations = list(self.commands.analyse(of_commands)) if self.commands else []
        for base in dict.fromkeys(change.before.commit for change in changes):
            older, newer = self.builds.of(base), self.builds.of(commit.hash)
            wanted = [change.identity for change in changes if change.before.commit == base]
            rebuilt = {
                (case, old, new): (before, after)
                for case, old, new in wanted
                if (before := older.find(case, old)) and (after := newer.find(case, new))
            }
            sources = partial(read, base), partial(read, commit.hash)
            explanations += explain_changes(rebuilt, sources)
            # Changes whose code cannot be reproduced get an empty row, so they are not retried.
            if stale := tuple(change for change in wanted if change not in rebuilt):
                explanations.append(Explanation(changes=stale))
        return Analysis(**self.context.origin(commit), explanations=tuple(explanations))


def _by_kind(changes: Sequence[Change]) -> tuple[Sequence[Change], Sequence[Change]]:
    """Return the changes of cases that kernelwatch builds, and those of commands' cases."""
    kinds = grouped(changes, lambda change: change.is_of_command)
    return kinds.get(False, ()), kinds.get(True, ())


def open_measurer(
    project: Project,
    store: Store,
    identity: Identity,
    wanted: CaseFilter,
    manifest_commits: Sequence[str] = (),
    only: Family | None = None,
) -> Measurer:
    """Start the compiler and the GPU worker, and only read `store`.

    Checkouts explains `manifest_commits` and `only`. With no `manifest_commits` the results are to
    be stored, so HEAD's commands run now, to tell which packages belong to the toolchain.
    """
    runner, config = identity.runner, project.config
    compiler = open_compiler(project, runner.gpu)
    timings = commands = profiler = None
    if identity.device:
        from kernelwatch.measure.timings import GpuTimings

        timings = GpuTimings(identity.device, compiler, config)
    checkouts = Checkouts(
        project, compiler, wanted, store.names, manifest_commits, only, bool(timings)
    )
    gpu_arch = runner.gpu.arch if runner.gpu else None
    builds = CommitBuilds(checkouts, compiler, config.architectures, gpu_arch, wanted)
    last = store.snapshots_of(runner.id)[-1:]
    others = other_compilers(compiler, checkouts.newest.values(), last)
    if identity.device:
        from kernelwatch.measure.commands import CommandTimings
        from kernelwatch.measure.profiler import Profiler

        profiler = Profiler(identity.device, compiler.cache)
        commands = CommandTimings(project, identity.device, builds, profiler)
    packages = {}
    if commands and not manifest_commits:
        # A package that is no longer used stays listed, or that would look like an upgrade.
        packages = {k: v for snapshot in last for k, v in snapshot.toolchain.packages.items()}
        packages |= commands.packages(next(iter(checkouts.newest)))
        commands.skips_unavailable = True
    toolchain = Toolchain(
        versions=compiler.versions | others,
        analysis=resources.VERSION,
        timing=sampling.VERSION,
        packages=packages,
    )
    context = RunnerContext(project, runner, identity.why_no_gpu, toolchain)
    return Measurer(context, checkouts, builds, timings, commands, profiler)
