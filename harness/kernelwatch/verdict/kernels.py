"""Follows kernels from commit to commit: those that come, go or change name, and their hazards."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain

from kernelwatch.base.grouping import grouped
from kernelwatch.records import Finding, Kernel, Snapshot, family_of, paired
from kernelwatch.records.architectures import chip_of
from kernelwatch.records.shards import by_commit
from kernelwatch.verdict.timeline import Change, Steps


def kernel_findings(change: Change, later: Steps) -> Iterator[Finding]:
    """List the added, removed, renamed and retuned kernels, and file a hazard that spreads."""
    kernels = change.kernels
    for verdict, unpaired in (("added", kernels.added), ("removed", kernels.removed)):
        for name in (kernel.name for kernel in unpaired if kernel.chosen_by != "library"):
            summary = f"{name} was {verdict}"
            yield change.finding("kernels", verdict, summary, summary, kernel=name)
    for old, new, relation in kernels.pairs:
        if relation != "same" and new.chosen_by != "library":
            summary = f"{old.name} was {relation} to {new.name}"
            names = {"kernel": new.name, "previous_kernel": old.name}
            yield change.finding("kernels", relation, summary, summary, **names)
        yield from _spread_hazards(change, new, _hazards(new).keys() - _hazards(old), later)
    for kernel in kernels.added:
        yield from _spread_hazards(change, kernel, set(_hazards(kernel)), later)


def _hazards(kernel: Kernel) -> dict[str, str]:
    """Return the message of each hazard that the manifest does not list, by its code."""
    return {hazard.code: hazard.message for hazard in kernel.hazards if not hazard.known}


def _spread_hazards(
    change: Change, kernel: Kernel, gained: set[str], later: Steps
) -> Iterator[Finding]:
    """File each gained hazard that another kernel had already. faults.py files the first one."""
    for code in sorted(gained):
        if any(code in _hazards(other) for other in change.before.target.kernels):
            yield _hazard_finding(change, kernel, code, later)


def _hazard_finding(change: Change, kernel: Kernel, code: str, later: Steps) -> Finding:
    return change.finding(
        "hazard",
        "broken",
        f"hazard {code} in {kernel.name}",
        key_suffix=code + kernel.name,
        kernel=kernel.name,
        regression=True,
        detail=_hazards(kernel)[code],
        hazard_code=code,
        resolved_by=fixed_at(kernel, lambda successor: code not in _hazards(successor), later),
    )


def fixed_at(kernel: Kernel, is_fixed: Callable[[Kernel], bool], later: Steps) -> str | None:
    """Return the commit at which the kernel, under whatever name by then, is fixed or removed."""
    for commit, step in later:
        successor = _successor(kernel, step) if step else None
        if successor is None or is_fixed(successor):
            return commit
        kernel = successor
    return None


def with_resolutions(
    findings: Sequence[Finding], snapshots: Mapping[str, Sequence[Snapshot]]
) -> list[Finding]:
    """Tell the findings that were fixed from those that are merely gone, or now known hazards.

    `findings` are oldest first.
    """
    stored = by_commit(chain(*snapshots.values()))
    moves = grouped((f for f in findings if f.metric == "kernels"), _build_of)

    def resolved(finding: Finding, commit: str) -> Finding:
        owners = [s for s in stored.get(commit, ()) if s.shard.owns(family_of(finding.case))]
        if finding.hazard_code and any(_lists_as_known(s, finding) for s in owners):
            return finding.changed(resolution="listed as known")
        is_gone = bool(owners) and not any(_has_build(s, finding) for s in owners)
        if finding.metric not in ("throughput", "status"):  # those are the whole case's
            is_gone |= _is_removed(finding, moves.get(_build_of(finding), ()))
        return finding.changed(resolution="no longer measured" if is_gone else "recovered")

    return [resolved(f, f.resolved_by) if f.resolved_by else f for f in findings]


def _build_of(finding: Finding) -> tuple[str, str]:
    return finding.case, chip_of(finding.arch or "")


def _has_build(snapshot: Snapshot, finding: Finding) -> bool:
    case, chip = _build_of(finding)
    if not (build := snapshot.outline.cases.get(case)):  # a broken manifest's "case" is its family
        return case in snapshot.families or family_of(case) in snapshot.broken_families
    return not (chip and build.targets) or any(chip_of(t.arch) == chip for t in build.targets)


def _lists_as_known(snapshot: Snapshot, finding: Finding) -> bool:
    build = snapshot.outline.cases.get(finding.case)
    targets = (t for t in (build.targets if build else ()) if t.arch == finding.arch)
    hazards = (hazard for target in targets for k in target.kernels for hazard in k.hazards)
    return any(hazard.known and hazard.code == finding.hazard_code for hazard in hazards)


def _is_removed(finding: Finding, moves: Sequence[Finding]) -> bool:
    """Return whether the resolving commit removed the kernel, under whatever name by then."""
    name = finding.kernel
    for move in moves:
        if move.previous_kernel == name and move.commit != finding.commit:
            name = move.kernel
        elif (move.verdict, move.kernel, move.commit) == ("removed", name, finding.resolved_by):
            return True
    return False


def _successor(kernel: Kernel, change: Change) -> Kernel | None:
    """Return what the kernel became in a later change, or None if it is gone."""
    # It is looked up anew, since a new toolchain may have renamed it since the previous change.
    before = change.before.target.kernels
    same = [k for k in before if k == kernel] or [new for _, new in paired([kernel], before)]
    return next((new for old, new, _ in change.kernels.pairs if old in same), None)
