"""list and inspect: they read the working tree, and store nothing."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

import typer

from kernelwatch.cli.options import Json, print_json
from kernelwatch.errors import InputError


def list_cases(as_json: Json = False) -> None:
    """Show the cases of the working tree, after checking its manifests and workloads."""
    from tabulate import tabulate

    from kernelwatch import architectures
    from kernelwatch.project import Project
    from kernelwatch.suite.plans import checked_plans

    project = Project(Path.cwd())
    cases, rows = [], []
    for case, plan in checked_plans(project.root):
        own = case.variant.architectures
        archs = architectures.watched(project.config.architectures, own, None)
        shape = plan.geometry
        cases.append({"case": case.id, "architectures": archs, "geometry": shape})
        extents = map(_extent, (shape.grid, shape.block)) if shape else ["by launcher"] * 2
        rows.append([case.id, *extents, " ".join(archs)])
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
    against: Annotated[
        Path | None,
        typer.Option(metavar="OLD", help="Explain how FILE differs from this older file."),
    ] = None,
    brief: Annotated[bool, typer.Option("--brief", help="Leave the instruction mix out.")] = False,
    as_json: Json = False,
) -> None:
    """Show the registers, occupancy, hazards and instruction mix of one file. Needs no GPU."""
    from kernelwatch import architectures
    from kernelwatch.pipeline.inspection import Options, differences, opened
    from kernelwatch.report.kernels import Inspected, differences_text, kernel_details, kernel_table
    from kernelwatch.suite.manifest import normal_pin

    archs = _checked("--arch", arch, architectures.checked)
    pins = _checked("--headers", headers, normal_pin)
    options = Options(archs, define or [], include or [], pins, block, dynamic_smem)
    changes = None
    with opened(file, options.for_file(file, against)) as found:
        if against:
            with opened(against, options.for_file(against, file)) as older:
                changes = differences((against, file), older, found)
    kernels = [
        Inspected(
            **dict(each.kernel.model_copy(update={"name": each.code.symbol})),
            display_name=each.name,
            arch=each.code.arch,
            threads_per_block=each.threads,
            fingerprint=each.code.fingerprint[:20],
            mix=each.code.profile.whole,
            loops=each.code.profile.loops,
            has_main_loop=each.code.profile.main_loop is not None,
        )
        for each in found
    ]
    if as_json:
        listed = [
            {"arch": chip, **each.model_dump(exclude={"changes"})}
            for chip, explanations in (changes or {}).items()
            for each in explanations
        ]
        print_json({"kernels": kernels, **({"explanations": listed} if against else {})})
    elif changes:
        print(f"{kernel_table(kernels)}\n\n{differences_text(changes)}")
    else:
        print("\n\n".join([kernel_table(kernels), *map(kernel_details, [] if brief else kernels)]))
