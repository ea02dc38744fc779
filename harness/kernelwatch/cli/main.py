"""The command line. Each command imports what it needs, so that `--help` is quick."""

import logging
import sys

import typer

from kernelwatch.cli import comparing, detecting, looking, measuring, operating, sharing, starting
from kernelwatch.errors import KernelwatchError, MachineError

app = typer.Typer(
    help="Watch the CUDA kernels of a git repository for performance regressions.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (measuring.nightly, measuring.run, measuring.deliver, measuring.publish):
    app.command()(command)
app.command()(detecting.detect)
app.command("list")(looking.list_cases)
for other in (comparing.compare, looking.inspect, starting.init, starting.doctor, starting.demo):
    app.command()(other)
for shared in (sharing.pull, sharing.push, operating.runners):
    app.command()(shared)
for step in (operating.matrix, sharing.pack, operating.deploy, operating.comment):
    app.command(rich_help_panel="For workflows")(step)


def main() -> None:
    ours = logging.getLogger("kernelwatch")
    ours.addHandler(logging.StreamHandler(sys.stderr))  # stdout is for the report alone
    ours.setLevel(logging.INFO)
    ours.propagate = False
    try:
        try:
            app(prog_name="kernelwatch")
        except OSError as error:
            mend = (
                "Check the path's permissions, and that the disk has room. Nothing stored is lost."
            )
            raise MachineError(str(error), mend) from None
    except KernelwatchError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
