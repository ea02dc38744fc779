"""The `compare` command, which checks one revision or variant against another."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Exit, Option

from kernelwatch.base import standby
from kernelwatch.base.errors import InputError
from kernelwatch.cli.options import (
    Build,
    Json,
    Markdown,
    RequireGpu,
    json_text,
    open_project,
    refuse_build_alone,
    refuse_idle_gpu,
    require_one_format,
    words_after_dashes,
)
from kernelwatch.gpu.driver import wake_driver
from kernelwatch.gpu.standby import WORKER


def compare(
    context: Context,
    older: Annotated[
        str | None,
        Argument(
            metavar="A",
            help="The revision to compare with. With --variants, the revision that has both "
            "variants; by default the working tree.",
        ),
    ] = None,
    newer: Annotated[str | None, Argument(metavar="B", help="Default: the working tree.")] = None,
    case: Annotated[
        list[str] | None,
        Option(metavar="PATTERN", help="Only these cases, as in 'copy' or '*/large'."),
    ] = None,
    variants: Annotated[
        tuple[str, str] | None,
        Option(metavar="X Y", help="Compare variant Y with X, as in asserts=on asserts=off."),
    ] = None,
    build: Build = None,
    require_gpu: RequireGpu = False,
    as_markdown: Markdown = False,
    as_json: Json = False,
    explain: Annotated[
        bool, Option("--explain", help="Explain every changed kernel, even with no finding.")
    ] = False,
) -> None:
    """Compare B with A, and explain the changes. Exits with status 1 on a regression.

    With `-- COMMAND`, judge what that command does on the GPU, with no set-up.
    """
    # The driver and the child processes start up while the modules below are imported.
    wake_driver()
    words = words_after_dashes(context)
    planners = [] if words else [standby.PLAN_PROCESS]  # a command has no workload
    workers = [WORKER] if Path("/dev/nvidiactl").exists() else []
    context.with_resource(standby.started(*workers, *planners))
    from kernelwatch.actions.annotations import annotate
    from kernelwatch.jobs.compare import compare
    from kernelwatch.jobs.compare_variants import compare_variants
    from kernelwatch.report.breakdown import kernel_times
    from kernelwatch.report.comparison import comparison_markdown, comparison_text
    from kernelwatch.suite.commands import typed_family

    # A workload runs twice. Starting the second process only now leaves the imports their core.
    context.with_resource(standby.started(*planners))
    require_one_format(as_json, as_markdown)
    if words and not older and len(words) <= 2 and _are_revisions(words):
        older, newer, words = words[0], next(iter(words[1:]), None), None  # `--` only ended options
    if words is None:
        refuse_build_alone(build)
    elif variants:
        raise InputError("--variants needs a family's axes.", "Leave the command out.")
    if variants and newer:
        raise InputError("--variants compares within one revision.", f"Leave {newer} out.")
    if variants:
        result = compare_variants(open_project(), *variants, older, case or (), require_gpu)
    elif older:
        project = open_project()
        command = None if words is None else typed_family(words, project.root, Path.cwd(), build)
        result = compare(project, older, newer, case or (), require_gpu, command)
    else:
        raise InputError(
            "There is nothing to compare with.",
            "Name a revision, as in `kernelwatch compare HEAD`, or two --variants.",
        )
    if as_json:
        data: dict[str, object] = {
            "timing_measured": result.why_no_gpu is None,
            "disturbed": any(health.disturbed for health in result.healths),
            "skipped": {m.case: m.skipped for m in result.after.measurements if m.skipped},
        }
        if times := {m.case: t for m in result.after.measurements if (t := kernel_times(m))}:
            data["kernel_times"] = {case: list(each.values()) for case, each in times.items()}
        if explain:
            data["edits"] = result.edits
        if variants:
            data["against"] = result.against
        print(json_text(data | {"findings": result.findings}))
    else:
        print((comparison_markdown if as_markdown else comparison_text)(result, explain))
    suspects_fail = bool(result.suspects) and open_project().config.fail_on_suspects
    annotate(result.findings, suspects_fail)
    if suspects_fail:
        print("Suspects fail this check, since fail_on_suspects is set.", file=sys.stderr)
    if result.regressions or suspects_fail:
        raise Exit(1)
    refuse_idle_gpu(require_gpu, result.after)


def _are_revisions(words: list[str]) -> bool:
    trees = open_project().repository.trees
    return all(not word.startswith("-") and trees.has(f"{word}^{{commit}}") for word in words)
