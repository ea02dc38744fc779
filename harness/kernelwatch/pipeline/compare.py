"""Judging one revision against another, now. Nothing is stored or filed."""

from collections.abc import Sequence
from contextlib import nullcontext

from kernelwatch.errors import InputError, MachineError
from kernelwatch.pipeline.builds import matches
from kernelwatch.pipeline.session import Session
from kernelwatch.project import Project
from kernelwatch.records import Snapshot
from kernelwatch.report.comparison import Comparison
from kernelwatch.verdict.causes import by_change
from kernelwatch.verdict.judge import changes_to_explain, judge, rematches_to_play


def compare(
    project: Project,
    older: str,
    newer: str | None = None,
    only: Sequence[str] = (),
    require_gpu: bool = False,
) -> Comparison:
    """`newer` is the working tree by default. Only the cases that changed go to the GPU."""
    repository = project.repository
    with project.locked(), nullcontext(newer) if newer else repository.working_tree() as revision:
        first = repository.commit(older)
        second = repository.commit(revision)
        session = Session(project, require_gpu=require_gpu, only=only)
        before, after = (session.measure_some(each.hash, ()) for each in (first, second))
        _refuse_nothing(before, after, only)
        after = session.measure_some(second.hash, _changed(before, after))
        # A case that fails now may have failed before.
        failing = [m.case for m in after.measurements if m.trial and m.trial.failure]
        before = session.measure_some(first.hash, failing)
        line, snapshots = [first, second], [before, after]
        owed = rematches_to_play(line, snapshots, [])
        rematches = [session.rematch(owed)] if owed else []
        changes = changes_to_explain(line, snapshots)
        explanations = by_change([session.analyse(changes)] if changes else [])
    runner = session.runner.id
    judged = judge(line, {runner: snapshots}, {runner: rematches}, project.config, explanations)
    own = [each for each in judged.findings if each.commit == second.hash != first.hash]
    return Comparison(before, after, newer is None, session.why_no_gpu, tuple(own))


def _changed(before: Snapshot, after: Snapshot) -> list[str]:
    old = {case: before.native_target(each) for case, each in before.cases.items()}
    return [
        case for case, each in after.cases.items() if after.native_target(each) != old.get(case)
    ]


def _refuse_nothing(before: Snapshot, after: Snapshot, only: Sequence[str]) -> None:
    """A comparison that looked at nothing must not pass for one that found nothing."""
    for failure in after.broken_families.values():
        raise InputError(failure.message, "Or leave the family out, by naming others with --case.")
    cases = [*before.cases, *after.cases]
    for pattern in only:
        if not any(matches(case, pattern) for case in cases):
            raise InputError(f"No case matches {pattern}.", "`kernelwatch list` shows them.")
    if not cases:
        raise InputError("Neither side has a family in kernels/.", "`kernelwatch init` writes one.")
    if after.measurements and all(each.unseen for each in after.measurements):
        raise MachineError(
            f"No case could be built: {after.measurements[0].skipped}.",
            "Install g++ and run `make setup`, or set NVCC_CCBIN to a compiler that nvcc takes.",
        )
