"""Options and output that several commands share."""

from typing import Annotated

import typer

Json = Annotated[bool, typer.Option("--json", help="Print JSON in place of the report.")]
RequireGpu = Annotated[
    bool, typer.Option("--require-gpu", help="Exit with status 3 if nothing can be timed.")
]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Show what would be filed, and change no issue.")
]
Shard = Annotated[
    str | None,
    typer.Option(
        "--shard",
        metavar="I/N",
        help="Measure this part of the suite. Default: $KERNELWATCH_SHARD, or all of it.",
    ),
]
RunnerName = Annotated[
    str | None,
    typer.Option(
        "--runner",
        metavar="NAME",
        help="This runner's name. Default: $KERNELWATCH_RUNNER, or local.",
    ),
]


def print_json(data: object) -> None:
    from pydantic_core import to_json

    print(to_json(data, indent=2).decode())
