"""Time `kernelwatch compare HEAD` after an edit, beside stock `asv continuous`.

It works in a clone of this repository that also has `init`'s example, and on the GPU if there is
one. HEAD is in the compile cache; each edit is new, so it is compiled. Run it with
.venv/bin/python, under `taskset` for fewer cores. With `--beside REV`, that commit's kernelwatch
and HEAD's are run alternately.
"""

import os
import time
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path
from statistics import median

from tabulate import tabulate

from kernelwatch.git import git
from kernelwatch.onboarding.templates import copy_template
from workbench import clones_to_compare, commit_all, edit_kernel, seconds

REPEATS = 5
ONE_VARIANT = ("--case", "transpose/path=shared,tile=swizzled")
Edit = Callable[[Path], object]


def add_a_branch(family: str, clone: Path) -> None:
    edit_kernel(clone / f"kernels/{family}/{family}.cu", family)


def clamp_the_count(clone: Path) -> None:
    """On an H200 a branch slows the example by over 1%, which has it profiled. This costs less."""
    source, limit = clone / "kernels/scale/scale.cu", 2**30 + time.time_ns() % 2**30
    source.write_text(source.read_text().replace("i < n", f"i < min(n, {limit})"))


EDITS: dict[str, tuple[Edit, tuple[str, ...]]] = {
    "no edit": (lambda _: None, ()),
    "scale.cu: 2 variants, 6 cubins": (partial(add_a_branch, "scale"), ()),
    "scale.cu, keeping its speed": (clamp_the_count, ()),
    "transpose.cu, --case one variant": (partial(add_a_branch, "transpose"), ONE_VARIANT),
    "transpose.cu: 7 variants, 21 cubins": (partial(add_a_branch, "transpose"), ()),
}


def compare_after_edit(clone: Path, edit: Edit, options: Sequence[str]) -> float:
    edit(clone)
    taken = seconds(clone, "kernelwatch", "compare", "HEAD", *options, allowed=(0, 1))
    git(clone, "restore", "kernels")
    return taken


def medians(clones: Collection[Path], edit: Edit, options: Sequence[str]) -> list[float]:
    """Leave out the first round, which fills the compile cache for HEAD."""
    rounds = [[compare_after_edit(c, edit, options) for c in clones] for _ in range(1 + REPEATS)]
    return list(map(median, zip(*rounds[1:], strict=True)))


def main() -> None:
    os.environ.pop("KERNELWATCH_RUNNER", None)
    with clones_to_compare(__doc__) as clones:
        for clone in clones.values():
            copy_template("example", clone)
            commit_all(clone)
        rows = [[label, *medians(clones.values(), *edit)] for label, edit in EDITS.items()]
        print(tabulate(rows, ["seconds after", *clones], floatfmt=".2f"), flush=True)
        clone = clones["HEAD"]
        seconds(clone, "kernelwatch", "run", "HEAD")  # asv builds every family, so cache them all
        add_a_branch("scale", clone)
        commit_all(clone)
        stock = seconds(clone, "asv", "continuous", "HEAD~1", "HEAD", allowed=(0, 1))
    print(f"scale.cu, by `asv continuous`, once: {stock:.1f} s")


if __name__ == "__main__":
    main()
