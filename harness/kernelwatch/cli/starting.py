"""init, doctor and demo: first steps."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from kernelwatch.cli.measuring import site_rows
from kernelwatch.cli.options import Json, RequireGpu, RunnerName, print_json


def init() -> None:
    """Set this repository up. No file is overwritten."""
    from kernelwatch.pipeline.scaffold import asv_settings_to_add, set_up
    from kernelwatch.project import Project

    project = Project(Path.cwd())
    for name, written in set_up(project).items():
        print(f"{'wrote' if written else 'kept '} {name}")
    if missing := asv_settings_to_add(project.root):
        print(f"\nFor stock asv commands to measure kernels, add to asv.conf.json: {missing}")
    print("\nNext: commit these files, then run `kernelwatch nightly`.")


def doctor(
    require_gpu: RequireGpu = False, runner: RunnerName = None, as_json: Json = False
) -> None:
    """Check the tools, the GPU and the tracker, and measure this runner's noise floor."""
    from kernelwatch.pipeline.doctor import Doctor
    from kernelwatch.report.checks import checks_text

    found = Doctor()
    found.examine(Path.cwd(), runner, require_gpu)
    if as_json:
        print_json({"checks": found.checks, "noise": found.noise})
    else:
        print(checks_text(found.checks))
    raise typer.Exit(found.exit_status)


def demo(
    folder: Annotated[
        Path | None,
        typer.Argument(metavar="[DIR]", help="A new or empty folder. Default: a temporary one."),
    ] = None,
    slow: Annotated[
        bool, typer.Option("--slow", help="Plant the SM90 GEMM's trap too: two minutes more.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Make real edits and plant known traps in a scratch repository, with nightlies between."""
    from kernelwatch.pipeline.demo import play, play_traps
    from kernelwatch.project import Project
    from kernelwatch.report.summary import issue_rows, near, render, run_rows
    from kernelwatch.report.traps import trap_rows

    root = (folder or Path(tempfile.mkdtemp(prefix="kernelwatch-demo-"))).resolve()
    nights = []
    for night in play(root):
        commit = night.ran.newest.commit
        issues = night.delivered.issues
        nights.append({"commit": commit, "findings": night.ran.findings, "issues": issues})
        if not as_json:
            rows = run_rows(night.ran) + issue_rows(issues)
            print(f"== Night {len(nights)}: {commit.subject}\n{render(rows)}\n", flush=True)
    _, traps = play_traps(root, slow)
    project = Project(root)
    if as_json:
        print_json({"repository": root, "nights": nights, "traps": traps, "site": project.site})
    else:
        print(f"== Night {len(nights) + 1}: the known traps, a commit for each")
        print(f"{render(trap_rows(traps))}\n")
        places = [("Repository", [near(root)]), ("Issues", [near(project.issues)])]
        print(render(places + site_rows(project.site)))
