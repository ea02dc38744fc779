"""list and inspect: they read the working tree, and store nothing."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

import typer

from kernelwatch.cli.options import Json, print_json
from kernelwatch.errors import InputError

DEFAULT_BLOCK = 256


def list_cases(as_json: Json = False) -> None:
    """Show the cases of the working tree, after checking its manifests and workloads."""
    from tabulate import tabulate

    from kernelwatch import architectures
    from kernelwatch.project import Project
    from kernelwatch.records import Failure
    from kernelwatch.suite.cases import read_suite
    from kernelwatch.suite.plans import plan_family

    project = Project(Path.cwd())
    suite = read_suite(project.root)
    for error in suite.broken.values():
        raise error
    cases, rows = [], []
    for family in suite.families:
        plans = plan_family(project.root, family).cases
        for case in family.cases:
            plan = plans[case.id]
            if isinstance(plan, Failure):
                raise InputError(f"{plan.message} (for {case.id})", "Correct the workload.")
            own = case.variant.architectures
            archs = architectures.watched(project.config.architectures, own, None)
            shape = plan.geometry
            cases.append({"case": case.id, "architectures": archs, "geometry": shape})
            rows.append([case.id, _extent(shape.grid), _extent(shape.block), " ".join(archs)])
    if as_json:
        print_json({"cases": cases})
    elif rows:
        print(tabulate(rows, ["case", "grid", "block", "architectures"], disable_numparse=True))
    else:
        print("No kernels/<family>/kernel.yaml here. `kernelwatch init` writes an example.")


def _extent(dimensions: Sequence[int]) -> str:
    return "x".join(map(str, dimensions)).removesuffix("x1").removesuffix("x1")


def _checked(option: str, values: list[str] | None, check: Callable[[str], str]) -> list[str]:
    try:
        return list(dict.fromkeys(map(check, values or [])))
    except ValueError as error:
        raise InputError(f"{option}: {error}.", "Correct the option.") from None


def inspect(
    file: Annotated[Path, typer.Argument(help="A .cu, .ptx, .cubin, object or shared library.")],
    arch: Annotated[
        list[str] | None,
        typer.Option(metavar="sm_XY", help="Repeatable. Default: the watched architectures."),
    ] = None,
    define: Annotated[
        list[str] | None, typer.Option("-D", metavar="NAME[=VALUE]", help="Define a macro.")
    ] = None,
    include: Annotated[
        list[Path] | None, typer.Option("-I", metavar="DIR", help="Search DIR for headers.")
    ] = None,
    headers: Annotated[
        list[str] | None,
        typer.Option(metavar="PIN", help="A header library, such as nvidia-cutlass==4.2.0.0."),
    ] = None,
    block: Annotated[
        int | None,
        typer.Option(min=1, max=1024, help="Threads per block. Default: launch bounds, or 256."),
    ] = None,
    dynamic_smem: Annotated[int, typer.Option(min=0, help="Dynamic shared bytes per block.")] = 0,
    as_json: Json = False,
) -> None:
    """Show the registers, spills, occupancy and hazards of one file. Needs no GPU."""
    from kernelwatch import architectures
    from kernelwatch.pipeline.inspection import inspect_file
    from kernelwatch.report.kernels import Inspected, kernel_table
    from kernelwatch.suite.manifest import normal_pin

    archs = _checked("--arch", arch, architectures.checked)
    pins = _checked("--headers", headers, normal_pin)
    kernels = []
    for code in inspect_file(file, archs, define or [], include or [], pins):
        threads = block or code.max_threads or DEFAULT_BLOCK
        kernel = dict(code.launched(code.symbol, threads, dynamic_smem))
        kernels.append(
            Inspected(
                **kernel,
                arch=code.arch,
                threads_per_block=threads,
                fingerprint=code.fingerprint[:20],
            )
        )
    if as_json:
        print_json({"kernels": kernels})
    else:
        print(kernel_table(kernels))
