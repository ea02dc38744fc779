"""init and demo: first steps."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from kernelwatch.cli.measuring import site_rows
from kernelwatch.cli.options import Json, print_json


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


def demo(
    folder: Annotated[
        Path | None,
        typer.Argument(metavar="[DIR]", help="A new or empty folder. Default: a temporary one."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Make real edits in a scratch repository, with a nightly after each."""
    from kernelwatch.pipeline.demo import play
    from kernelwatch.project import Project
    from kernelwatch.report.summary import issue_rows, near, render, run_rows

    root = (folder or Path(tempfile.mkdtemp(prefix="kernelwatch-demo-"))).resolve()
    nights = []
    for night in play(root):
        commit = night.ran.newest.commit
        issues = night.delivered.issues
        nights.append({"commit": commit, "findings": night.ran.findings, "issues": issues})
        if not as_json:
            rows = run_rows(night.ran) + issue_rows(issues)
            print(f"== Night {len(nights)}: {commit.subject}\n{render(rows)}\n", flush=True)
    project = Project(root)
    if as_json:
        print_json({"repository": root, "nights": nights, "site": project.site})
    else:
        places = [("Repository", [near(root)]), ("Issues", [near(project.issues)])]
        print(render(places + site_rows(project.site)))
