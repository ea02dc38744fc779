"""A family's launches as plain data. Its workload runs in a child process to give them."""

import logging
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from kernelwatch.base.child import Child, ChildDiedError, Message
from kernelwatch.base.digest import digest
from kernelwatch.base.errors import InputError
from kernelwatch.base.machine_faults import check_death
from kernelwatch.base.standby import PLAN_PROCESS, take
from kernelwatch.frameworks.known import why_missing
from kernelwatch.records import Failure, Geometry, Work
from kernelwatch.suite.cases import Case, Declared, Family, read_suite
from kernelwatch.suite.lfs_files import missing_for_workload
from kernelwatch.suite.variants import LauncherVariant

log = logging.getLogger(__name__)

TIME_LIMIT = 120.0


@dataclass(frozen=True)
class Plan:
    geometry: Geometry | None  # None if a launcher or a Python call chooses it
    work: Work | None  # None if there is no workload, so that nothing is launched
    argument_widths: tuple[int, ...]
    fingerprint: str  # of the launch, and of the workload with its imports and data files
    declared: Declared = field(default_factory=Declared)
    arguments: tuple[bytes, ...] = ()  # as the kernel gets them, if the workload launches it itself


@dataclass(frozen=True)
class Plans:
    cases: dict[str, Plan | Failure]
    reads: tuple[str, ...]  # files and folders of the tree that the workload looked at
    sources: tuple[tuple[str, tuple[str, ...]], ...] = ()  # C++ that it compiles, with options
    reads_are_complete: bool = False  # it ran no program or library whose reads cannot be traced

    @property
    def all_valid(self) -> bool:
        return not any(isinstance(plan, Failure) for plan in self.cases.values())


def _ask(child: Child, request: Message, time_limit: float) -> Message:
    """Return the child's answer, or raise TimeoutError or ChildDiedError."""
    with child:
        child.send(request)
        return child.receive(time_limit)


def _first_answer(child: Child, request: Message, time_limit: float) -> Message:
    """Return the child's answer, or a failure. Raise MachineError if the machine stopped it."""
    try:
        return _ask(child, request, time_limit)
    except TimeoutError:
        why = f"no answer within {time_limit:g} s"
    except ChildDiedError as death:
        check_death(request["workload"], death)
        why = str(death)
    return {"failure": f"{request['workload']}: {why}"}


def _varies(answer: Message, child: Child, request: Message, time_limit: float) -> bool:
    """Run a valid workload again, and tell whether it gives other launches this time."""
    if "failure" in answer or any("failure" in case for case in answer["cases"].values()):
        return False
    try:
        second = _ask(child, request, time_limit)
    except (TimeoutError, ChildDiedError) as error:
        # The same code has just answered, so the commit is not at fault.
        why = str(error) or f"no answer within {time_limit:g} s"
        log.warning("Could not check that launch() is repeatable: %s: %s", request["workload"], why)
        return False
    return bool(second.get("cases") != answer["cases"])


def plan_family(
    tree: Path, family: Family, time_limit: float = TIME_LIMIT, twice: bool = True
) -> Plans:
    """Plan each case of a family. With `twice`, refuse a workload whose launches vary.

    Such a workload would do different work at every commit, so no regression would ever be filed.
    """
    python, workload = family.python, family.workload
    if not workload or (python and why_missing(python["framework"])):
        return Plans({case.id: _static_plan(case.declared) for case in family.cases}, ())
    arguments = {case.id: dict(case.arguments) for case in family.cases}
    launcher = isinstance(family.cases[0].variant, LauncherVariant)
    request = {"workload": workload, "cases": arguments, "launcher": launcher, "python": python}
    request["tree"] = str(tree.absolute())
    # Both start now, since starting is most of their time, but the workload runs in one at a time.
    with take(PLAN_PROCESS) as first, take(PLAN_PROCESS) if twice else nullcontext() as again:
        answer = _first_answer(first, request, time_limit)
        if again and _varies(answer, again, request, time_limit):
            answer["failure"] = (
                f"{workload}: launch() gives another answer each time; for random "
                "data use the seeded generator, as in init=lambda random: random.normal(size=n)"
            )
    if "failure" in answer:
        failed = {case.id: _plan(answer, None) for case in family.cases}
        return Plans(failed, tuple(answer.get("reads", ())))
    # The arguments count too: with equal code and launch, the reference may still differ by them.
    launches, contents = answer["cases"], answer["contents"]
    cases = {case: _plan(launches[case], [contents, arguments[case]]) for case in launches}
    sources = tuple((code, tuple(options)) for code, options in answer["sources"])
    return Plans(cases, tuple(answer["reads"]), sources, answer["reads_are_complete"])


def checked_plans(tree: Path) -> list[tuple[Case, Plan]]:
    """Plan every case of a tree. Raise InputError at the first broken manifest or workload."""
    suite = read_suite(tree)
    if suite.broken:
        raise next(iter(suite.broken.values()))
    checked = []
    for family in suite.families:
        plans = plan_family(tree, family)
        for case in family.cases:
            plan = plans.cases[case.id]
            if isinstance(plan, Failure):
                if path := missing_for_workload(tree, plans.reads):
                    cause = f"{case.id} needs the Git LFS file {path}, which is only a pointer."
                    raise InputError(cause, "Run `git lfs pull`.")
                raise InputError(f"{plan.message} (for {case.id})", "Correct the workload.")
            checked.append((case, plan))
    return checked


def _static_plan(declared: Declared) -> Plan:
    shapes = [declared.shapes] if declared.shapes else []  # stored fingerprints have none
    fingerprint = digest(declared.threads, declared.dynamic_shared_bytes, *shapes)
    return Plan(None, None, (), fingerprint, declared)


def _plan(described: Message, workload: object) -> Plan | Failure:
    """Make a plan from the child's description. `workload` goes into its fingerprint."""
    if "failure" in described:
        return Failure(kind="workload", message=described["failure"])
    level = digest(described["inputs"], described["bytes"], described["flops"])
    return Plan(
        geometry=described["geometry"] and Geometry(**described["geometry"]),
        work=Work(level=level, bytes=described["bytes"], flops=described["flops"]),
        argument_widths=tuple(described["widths"]),
        fingerprint=digest(level, described["geometry"], workload),
        declared=Declared.of(**described["declared"]),
        arguments=tuple(map(bytes.fromhex, described["arguments"])),
    )
