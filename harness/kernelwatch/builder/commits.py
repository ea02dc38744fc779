"""The builds of one run's commits, each made once."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path

from kernelwatch.backends.kinds import backends_for
from kernelwatch.base.cache_limit import mark_used
from kernelwatch.base.digest import digest
from kernelwatch.base.threads import thread_pool
from kernelwatch.builder.case_filter import CaseFilter
from kernelwatch.builder.checkout import Checkouts
from kernelwatch.builder.dependencies import family_dependencies
from kernelwatch.builder.tree import Build, build
from kernelwatch.project import cache_folder
from kernelwatch.records import family_of
from kernelwatch.sass import resources
from kernelwatch.suite.cases import Family, Suite
from kernelwatch.suite.layout import KERNELS, SOURCE_SUFFIXES
from kernelwatch.suite.plans import Plans, plan_family
from kernelwatch.toolchain.cache import read_cached, write_cached
from kernelwatch.toolchain.compiler import Compiler


@dataclass
class CommitBuilds:
    checkouts: Checkouts
    compiler: Compiler
    default_archs: tuple[str, ...]
    gpu_arch: str | None
    wanted: CaseFilter
    _builds: dict[str, Build] = field(default_factory=dict)
    _left_out: list[Family] = field(default_factory=list)

    def suite(self, commit: str) -> Suite:
        """Return the part of the commit's suite that is built."""
        suite = self.wanted.apply(self.checkouts.suite(commit))
        return replace(suite, families=tuple(f for f in suite.families if f not in self._left_out))

    def of(self, commit: str) -> Build:
        if commit not in self._builds:
            with self.checkouts.tree(commit) as tree:
                suite = self.suite(commit)
                plans = self._unchanged_plans(commit, suite)
                self._builds[commit] = build(
                    tree, self.compiler, self.default_archs, self.gpu_arch, suite, plans
                )
        return self._builds[commit]

    def leave_out_untouched(self, older: str, newer: str) -> list[str]:
        """Stop building the families that are the same at both commits, and return their cases."""
        differs, later = self.checkouts.differs, self.suite(newer).families
        added = self.checkouts.added_families(older, newer)  # nothing has checked these yet
        with self.checkouts.tree(older) as tree:
            same = [
                family
                for family in self.suite(older).families
                if family in later
                and added.isdisjoint(family_of(case.id) for case in family.cases)
                and not differs(older, newer, [f"{KERNELS}/{family.name}"])
            ]
            inputs = self._cached_inputs(older, tree, Suite(tuple(same), {}))
        for family in same:
            if family.name in inputs and not differs(older, newer, inputs[family.name]):
                self._left_out.append(family)
        return [case.id for family in self._left_out for case in family.cases]

    def _cached_inputs(self, commit: str, tree: Path, suite: Suite) -> dict[str, list[str]]:
        """Cache `_inputs`, since an author compares with the same commit again and again."""
        settings = self.default_archs, self.gpu_arch, self.compiler.versions
        cases = [case.id for case in suite.cases]
        key = digest(self.checkouts.backfilled_tree(commit).tree, cases, *settings)
        cached = cache_folder() / "inputs" / f"{key}.{resources.VERSION}"
        mark_used(cached)
        if stored := read_cached(cached):
            return dict(json.loads(stored))
        inputs = self._inputs(tree, suite)
        if len(inputs) == len(suite.families):  # a failure may be the machine's, and not recur
            write_cached(cached, json.dumps(inputs).encode())
        return inputs

    def _inputs(self, tree: Path, suite: Suite) -> dict[str, list[str]]:
        """Find what each family depends on. One that is known to fail is left out."""
        backends = backends_for(suite.cases, tree, self.compiler, self.default_archs, self.gpu_arch)
        with thread_pool() as pool:
            planning = pool.map(lambda f: plan_family(tree, f, twice=False), suite.families)
            failing = {variant for variant in backends if backends[variant].is_known_to_fail()}
            return {
                family.name: sorted(family_dependencies(tree, family, plans, backends))
                for family, plans in zip(suite.families, planning, strict=True)
                if plans.all_valid and failing.isdisjoint(family.variants)
            }

    def _unchanged_plans(self, commit: str, suite: Suite) -> dict[str, Plans]:
        """Reuse the last build's plans where no file has changed that a workload may have read."""
        if not self._builds:
            return {}
        last, built = next(reversed(self._builds.items()))
        reused, changes = {}, self.checkouts.changes(last, commit)
        for family in (family for family in built.suite.families if family in suite.families):
            plans = built.plans[family.name]
            inputs = [f"{KERNELS}/{family.name}", *plans.reads]
            unread = SOURCE_SUFFIXES if plans.reads_are_complete else ()
            if plans.all_valid and not changes.touch(inputs, but_for_edits_of=unread):
                reused[family.name] = plans
        return reused
