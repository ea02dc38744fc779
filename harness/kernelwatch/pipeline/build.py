"""A tree of files -> the static metrics and binaries of all its cases."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from kernelwatch import architectures
from kernelwatch.explain.cases import Built
from kernelwatch.gpu.supervisor import Side
from kernelwatch.pipeline.fitting import Compiled, fit
from kernelwatch.records import Failure, Measurement, Target
from kernelwatch.report.wording import counted
from kernelwatch.sass.resources import analyse_cached, host_of
from kernelwatch.suite.cases import KERNELS, Family, Suite, Variant, read_suite
from kernelwatch.suite.plans import Plans, plan_family
from kernelwatch.toolchain.compiler import Compiler, Job
from kernelwatch.toolchain.headers import BadPinError

log = logging.getLogger(__name__)

_Compiled = Compiled | Failure


@dataclass(frozen=True)
class Build:
    suite: Suite
    measurements: dict[str, Measurement]  # by case; static only
    sides: dict[str, Side]  # by fingerprint
    inputs: tuple[str, ...]
    built: dict[tuple[str, str], Built] = field(default_factory=dict)  # by case and fingerprint
    plans: dict[str, Plans] = field(default_factory=dict)  # by family

    def behind(self, case: str, fingerprint: str) -> Built | None:
        """The case's own, or else that of the variant that stands in for it."""
        others = (each for (_, code), each in self.built.items() if code == fingerprint)
        return self.built.get((case, fingerprint)) or next(others, None)


@contextmanager
def workers() -> Iterator[ThreadPoolExecutor]:
    """A thread for each core, to wait on a compiler. A fault drops the work still queued."""
    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def build(
    tree: Path,
    compiler: Compiler,
    default: tuple[str, ...],
    gpu_arch: str | None,
    suite: Suite | None = None,
    planned_before: Mapping[str, Plans] | None = None,
) -> Build:
    """`suite` is the part of the tree's to build; by default, all of it.

    `planned_before` has the plans of the families that are known not to have changed.
    """
    suite = suite or read_suite(tree)
    unbuildable = (
        compiler.why_no_launchers if any(c.variant.launcher for c in suite.cases) else None
    )
    archs = {
        case.variant: architectures.watched(default, case.variant.architectures, gpu_arch)
        for case in suite.cases
        if not (unbuildable and case.variant.launcher)
    }
    with workers() as pool:
        plans = dict(planned_before or {})
        unplanned = (family for family in suite.families if family.name not in plans)
        planning = {family.name: pool.submit(plan_family, tree, family) for family in unplanned}
        jobs = {variant: _prepare(compiler, tree, variant) for variant in archs}
        wanted = [(variant, arch) for variant in jobs for arch in archs[variant]]
        wanted.sort(key=lambda each: not each[0].launcher)  # the slowest first, to end together
        fresh = [(v, arch) for v, arch in wanted if _needs_compiling(compiler, jobs[v], arch)]
        futures = {(v, arch): pool.submit(_compile, compiler, jobs[v], arch) for v, arch in wanted}
        _show_progress([futures[key] for key in fresh])
        plans |= {name: future.result() for name, future in planning.items()}
        compiled = {key: future.result() for key, future in futures.items()}
    planned = {case: plan for each in plans.values() for case, plan in each.cases.items()}
    ready = [job for job in jobs.values() if isinstance(job, Job)]
    result = Build(suite, {}, {}, _inputs(tree, ready, plans.values()), plans=plans)
    for case in suite.cases:
        plan = planned[case.id]
        if isinstance(plan, Failure):
            result.measurements[case.id] = Measurement(case=case.id, failure=plan)
            continue
        targets = []
        for arch in archs.get(case.variant, ()):
            made = compiled[case.variant, arch]
            fitted = made if isinstance(made, Failure) else fit(case.variant, plan, arch, made)
            if isinstance(fitted, Failure):
                targets.append(Target(arch=arch, failure=fitted))
                continue
            kernels = fitted.kernels
            targets.append(Target(arch=arch, fingerprint=fitted.fingerprint, kernels=kernels))
            result.sides[fitted.fingerprint] = fitted.side
            result.built[case.id, fitted.fingerprint] = fitted.built
        result.measurements[case.id] = Measurement(
            case=case.id,
            geometry=plan.geometry,
            work=plan.work,
            targets=tuple(targets),
            skipped=None if targets else unbuildable,
        )
    return result


def inputs_of(
    tree: Path,
    compiler: Compiler,
    default: tuple[str, ...],
    gpu_arch: str | None,
    families: Sequence[Family],
) -> dict[str, list[str]]:
    """All that each family depends on, found without compiling. One seen to fail is absent."""

    def may_compile(job: Job | Failure) -> bool:
        if isinstance(job, Failure):
            return False
        archs = architectures.watched(default, job.variant.architectures, gpu_arch)
        cached = (compiler.compile(job, arch) for arch in archs if compiler.is_cached(job, arch))
        return not any(isinstance(each, Failure) for each in cached)

    found = {}
    with workers() as pool:
        planning = [pool.submit(plan_family, tree, each, twice=False) for each in families]
        prepared = [
            [_prepare(compiler, tree, v) for v in dict.fromkeys(c.variant for c in family.cases)]
            for family in families
        ]
        for family, jobs, future in zip(families, prepared, planning, strict=True):
            plans = future.result()
            if plans.sound and all(map(may_compile, jobs)):
                ready = (job for job in jobs if isinstance(job, Job))
                found[family.name] = [f"{KERNELS}/{family.name}", *_looked_at(ready, [plans])]
    return found


def _prepare(compiler: Compiler, tree: Path, variant: Variant) -> Job | Failure:
    try:
        return compiler.prepare(tree, variant)
    except BadPinError as error:
        return Failure(kind="compile", message=f"headers: {error}")


def _needs_compiling(compiler: Compiler, job: Job | Failure, arch: str) -> bool:
    return isinstance(job, Job) and not compiler.is_cached(job, arch)


def _compile(compiler: Compiler, job: Job | Failure, arch: str) -> _Compiled:
    binary = job if isinstance(job, Failure) else compiler.compile(job, arch)
    if isinstance(binary, Failure):
        return binary
    codes = [code for code in analyse_cached(binary) if binary.symbol in (None, code.symbol)]
    if codes:
        try:
            return Compiled(binary, tuple(codes), host_of(binary))
        except ValueError as error:
            return Failure(kind="compile", message=f"nvcc's object file cannot be read: {error}")
    lack = "the library holds no kernel, so there is no machine code to watch"
    if binary.symbol:
        lack = f"the entry {binary.symbol} is not a __global__ function"
    return Failure(kind="compile", message=lack)


def _show_progress(compiling: list[Future[_Compiled]]) -> None:
    every = 12
    if compiling:
        log.info("  compiling %s", counted(len(compiling), "cubin"))
    for done, future in enumerate(compiling, 1):
        future.result()
        if done % every == 0 and done < len(compiling):
            log.info("  compiled %d of %d", done, len(compiling))


def _looked_at(jobs: Iterable[Job], plans: Iterable[Plans]) -> set[str]:
    paths = {path for each in plans for path in each.reads}
    for job in jobs:
        paths |= job.includes.in_tree
        paths.update(folder for folder in job.variant.include_dirs if not folder.startswith("/"))
    return paths


def _inputs(tree: Path, jobs: Iterable[Job], plans: Iterable[Plans]) -> tuple[str, ...]:
    """The fewest files and folders that cover all that the build looked at."""
    paths = {KERNELS, *_looked_at(jobs, plans)}
    links = (path.resolve() for path in (tree / KERNELS).rglob("*") if path.is_symlink())
    paths.update(str(path.relative_to(tree)) for path in links if path.is_relative_to(tree))
    outside = (path for path in paths if not path.startswith(f"{KERNELS}/"))
    return tuple(sorted(p for p in outside if paths.isdisjoint(map(str, Path(p).parents))))
