"""Softmax over rows, as any Triton script would have it. Nothing here knows of kernelwatch."""

import triton
import triton.language as tl


@triton.jit
def softmax_rows(source, target, columns, BLOCK: tl.constexpr):
    across = tl.arange(0, BLOCK)
    at, inside = tl.program_id(0) * columns + across, across < columns
    row = tl.load(source + at, mask=inside, other=-float("inf"))
    raised = tl.exp(row - tl.max(row, axis=0))
    tl.store(target + at, raised / tl.sum(raised, axis=0), mask=inside)


def softmax(x, out, warps=4):
    rows, columns = x.shape
    softmax_rows[(rows,)](x, out, columns, triton.next_power_of_2(columns), num_warps=warps)
