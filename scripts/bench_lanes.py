"""Measure what evaluating warps adds to `compare`, and how explaining grows with a kernel's size.

Run it with .venv/bin/python. With `--beside REV`, that commit's kernelwatch and HEAD's are run
alternately. It gives seconds of CPU, the compilers' included, which other load changes little.
"""

import os
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median

from tabulate import tabulate

from bench_compare import EDITS, Edit, compare_after_edit
from kernelwatch.explain.kernels import explain
from kernelwatch.jobs.inspect_file import Options, kernels_in
from kernelwatch.onboarding.templates import copy_template
from workbench import clones_to_compare, commit_all

REPEATS = 3
STEPS = (45, 180, 720, 2880)
HEAD = """extern "C" __global__ void k(float const* x, float* y, int n) {
  __shared__ float tile[1024];
  unsigned lane = threadIdx.y * blockDim.x + threadIdx.x;
  float sum = 0;
"""
# Each step has swizzled shared accesses, global ones, a loop, and a branch that splits warps.
STEP = """  tile[(lane * {odd} ^ {step}) & 1023] = x[lane + {step} * n];
  __syncthreads();
  _Pragma("unroll 1") for (int j = 0; j < n; ++j) sum = sum * sum + tile[(lane + j * {odd}) & 1023];
  if ((lane + {step}) % 3) y[lane * 2 + {step}] = __sinf(sum) + x[lane ^ {step}];
"""


def cpu_of_compare(clone: Path, edit: Edit, options: Sequence[str]) -> float:
    before = os.times()
    compare_after_edit(clone, edit, options)
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4])


def explaining(steps: int) -> tuple[int, float]:
    """Return a kernel's instructions, and the CPU time to explain a new shape of its block."""
    body = "".join(STEP.format(step=step, odd=2 * step + 1) for step in range(steps))
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "k.cu")
        file.write_text(f"{HEAD}{body}}}\n")
        with kernels_in(file, Options(["sm_90"], block=(32, 8))) as (kernel,):
            source, start = file.read_text(), time.process_time()
            explain(
                kernel, replace(kernel, block=(16, 16, 1)), (lambda _: source, lambda _: source)
            )
            return kernel.code.profile.whole.total, time.process_time() - start


def main() -> None:
    os.environ.pop("KERNELWATCH_RUNNER", None)
    rows = []
    with clones_to_compare(__doc__) as clones:
        for clone in clones.values():
            copy_template("example", clone)
            commit_all(clone)
        for label, edit in EDITS.items():
            rounds = [
                [cpu_of_compare(c, *edit) for c in clones.values()] for _ in range(1 + REPEATS)
            ]
            rows.append([label, *map(median, zip(*rounds[1:], strict=True))])
        print(tabulate(rows, ["CPU seconds after", *clones], floatfmt=".2f"), flush=True)
    explaining(1)  # so that no row pays for the imports
    sizes = [(size, taken, taken / size * 1e6) for size, taken in map(explaining, STEPS)]
    print(tabulate(sizes, ["instructions", "CPU seconds", "µs each"], floatfmt=".2f"))


if __name__ == "__main__":
    main()
