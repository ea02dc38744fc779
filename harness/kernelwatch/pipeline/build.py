"""A tree of files -> the static metrics and binaries of all its cases."""

import logging
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from kernelwatch import architectures
from kernelwatch.gpu.supervisor import Side
from kernelwatch.records import Failure, Measurement, Target, digest
from kernelwatch.report.wording import counted
from kernelwatch.sass.resources import Code, analyse_cached
from kernelwatch.suite.cases import KERNELS, Case, Suite, Variant, read_suite
from kernelwatch.suite.plans import Plan, Plans, plan_family
from kernelwatch.toolchain.compiler import Compiler, Job
from kernelwatch.toolchain.headers import BadPinError

log = logging.getLogger(__name__)

_Compiled = tuple[Path, Code] | Failure


@dataclass(frozen=True)
class Build:
    suite: Suite
    measurements: dict[str, Measurement]  # by case; static only
    sides: dict[str, Side]  # by fingerprint
    inputs: tuple[str, ...]


@contextmanager
def workers() -> Iterator[ThreadPoolExecutor]:
    """A thread for each core, to wait on a compiler. A fault drops the work still queued."""
    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def build(tree: Path, compiler: Compiler, default: tuple[str, ...], gpu_arch: str | None) -> Build:
    suite = read_suite(tree)
    archs = {
        case.variant: architectures.watched(default, case.variant.architectures, gpu_arch)
        for case in suite.cases
    }
    with workers() as pool:
        planning = [pool.submit(plan_family, tree, family) for family in suite.families]
        jobs = {variant: _prepare(compiler, tree, variant) for variant in archs}
        wanted = [(variant, arch) for variant in jobs for arch in archs[variant]]
        fresh = [(v, arch) for v, arch in wanted if _needs_compiling(compiler, jobs[v], arch)]
        futures = {(v, arch): pool.submit(_compile, compiler, jobs[v], arch) for v, arch in wanted}
        _show_progress([futures[key] for key in fresh])
        plans = [future.result() for future in planning]
        compiled = {key: future.result() for key, future in futures.items()}
    planned = {case: plan for each in plans for case, plan in each.cases.items()}
    measurements, sides = {}, {}
    for case in suite.cases:
        plan = planned[case.id]
        if isinstance(plan, Failure):
            measurements[case.id] = Measurement(case=case.id, failure=plan)
            continue
        targets = []
        for arch in archs[case.variant]:
            result = compiled[case.variant, arch]
            targets.append(target := _target(case, plan, arch, result))
            if target.fingerprint and not isinstance(result, Failure):
                sides[target.fingerprint] = Side(result[0], result[1].symbol, plan.geometry)
        measurements[case.id] = Measurement(
            case=case.id, geometry=plan.geometry, work=plan.work, targets=tuple(targets)
        )
    ready = [job for job in jobs.values() if isinstance(job, Job)]
    return Build(suite, measurements, sides, _inputs(tree, ready, plans))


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
    for code in analyse_cached(binary):
        if code.symbol == binary.symbol:
            return binary.path, code
    return Failure(
        kind="compile", message=f"the entry {binary.symbol} is not a __global__ function"
    )


def _show_progress(compiling: list[Future[_Compiled]]) -> None:
    every = 12
    if compiling:
        log.info("  compiling %s", counted(len(compiling), "cubin"))
    for done, future in enumerate(compiling, 1):
        future.result()
        if done % every == 0 and done < len(compiling):
            log.info("  compiled %d of %d", done, len(compiling))


def _target(case: Case, plan: Plan, arch: str, compiled: _Compiled) -> Target:
    if isinstance(compiled, Failure):
        return Target(arch=arch, failure=compiled)
    _, code = compiled
    name = case.variant.entry or code.symbol
    if misfit := _misfit(plan, code):
        return Target(arch=arch, failure=Failure(kind="workload", message=f"{name}: {misfit}"))
    kernel = code.launched(name, plan.geometry.threads, plan.geometry.dynamic_shared_bytes)
    fingerprint = digest(arch, code.fingerprint, plan.fingerprint)
    return Target(arch=arch, fingerprint=fingerprint, kernels=(kernel,))


def _misfit(plan: Plan, code: Code) -> str | None:
    """Why this launch cannot start this kernel. The driver would misread wrong widths silently."""
    geometry = plan.geometry
    if plan.argument_widths != code.parameter_widths:
        return (
            f"the kernel's parameters are {list(code.parameter_widths)} bytes wide, but the "
            f"workload's args are {list(plan.argument_widths)}"
        )
    if code.max_threads and geometry.threads > code.max_threads:
        return f"a block of {geometry.threads} is over the __launch_bounds__ of {code.max_threads}"
    if code.cluster and geometry.cluster not in (None, code.cluster):
        return f"cluster={geometry.cluster} differs from the __cluster_dims__ of {code.cluster}"
    return None


def _inputs(tree: Path, jobs: Iterable[Job], plans: Iterable[Plans]) -> tuple[str, ...]:
    """The fewest files and folders that cover all that the build looked at."""
    paths = {KERNELS, *(path for each in plans for path in each.reads)}
    for job in jobs:
        paths |= job.includes.in_tree
        paths.update(folder for folder in job.variant.include_dirs if not folder.startswith("/"))
    links = (path.resolve() for path in (tree / KERNELS).rglob("*") if path.is_symlink())
    paths.update(str(path.relative_to(tree)) for path in links if path.is_relative_to(tree))
    outside = (path for path in paths if not path.startswith(f"{KERNELS}/"))
    return tuple(sorted(p for p in outside if paths.isdisjoint(map(str, Path(p).parents))))
