"""A family's launches as plain data, got from its workload in a process of its own."""

from dataclasses import dataclass
from pathlib import Path

from kernelwatch.child import Child, ChildDiedError, Message
from kernelwatch.records import Failure, Geometry, Work, digest
from kernelwatch.suite.cases import Family

TIME_LIMIT = 120.0


@dataclass(frozen=True)
class Plan:
    geometry: Geometry
    work: Work
    argument_widths: tuple[int, ...]
    fingerprint: str  # of the launch, and of the workload with its imports and data files


@dataclass(frozen=True)
class Plans:
    cases: dict[str, Plan | Failure]
    reads: tuple[str, ...]  # files and folders of the tree that the workload looked at


def plan_family(tree: Path, family: Family, time_limit: float = TIME_LIMIT) -> Plans:
    with Child("kernelwatch.suite.plan_process", tree) as child:
        arguments = {case.id: dict(case.arguments) for case in family.cases}
        child.send({"workload": family.workload, "cases": arguments})
        try:
            answer = child.receive(time_limit)
        except TimeoutError:
            answer = {"failure": f"{family.workload}: no answer within {time_limit:g} s"}
        except ChildDiedError as death:
            answer = {"failure": f"{family.workload}: {death}"}
    if "failure" in answer:
        return Plans({case.id: _plan(answer, None) for case in family.cases}, ())
    # The arguments count too: with equal code and launch, the reference may still differ by them.
    cases = {
        case: _plan(each, [answer["contents"], arguments[case]])
        for case, each in answer["cases"].items()
    }
    return Plans(cases, tuple(answer["reads"]))


def _plan(described: Message, workload: object) -> Plan | Failure:
    if "failure" in described:
        return Failure(kind="workload", message=described["failure"])
    level = digest(described["inputs"], described["bytes"], described["flops"])
    return Plan(
        geometry=Geometry(**described["geometry"]),
        work=Work(level=level, bytes=described["bytes"], flops=described["flops"]),
        argument_widths=tuple(described["widths"]),
        fingerprint=digest(level, described["geometry"], workload),
    )
