"""A transpose through shared memory in the CuTe DSL. Nothing here knows of kernelwatch."""

import cutlass
from cutlass import cute
from cutlass.cute.nvgpu import cpasync

TILE, ROWS = 32, 8  # a block moves TILE x TILE values, ROWS rows at a time


@cute.kernel
def transpose_tile(source, target, copy: cute.TiledCopy, is_async: cutlass.Constexpr):
    column, row, _ = cute.arch.block_idx()
    mine = copy.get_slice(cute.arch.thread_idx()[0])
    padded = cute.make_layout((TILE, TILE), stride=(TILE + 1, 1))  # a column spans all 32 banks
    staged = cutlass.memory.SmemAllocator().allocate_tensor(cutlass.Float32, padded, 16)

    tile = cute.local_tile(source, (TILE, TILE), (row, column))
    cute.copy(copy, mine.partition_S(tile), mine.partition_D(staged))
    if cutlass.const_expr(is_async):
        cute.arch.cp_async_commit_group()
        cute.arch.cp_async_wait_group(0)
    cute.arch.sync_threads()

    turned = cute.make_tensor(staged.iterator, cute.select(staged.layout, [1, 0]))
    mirrored = cute.local_tile(target, (TILE, TILE), (column, row))
    cute.autovec_copy(mine.partition_S(turned), mine.partition_D(mirrored))


@cute.jit
def transpose(source, target, stream, is_async: cutlass.Constexpr):
    """Both sides of `source` are multiples of TILE."""
    kind = cpasync.CopyG2SOp if cutlass.const_expr(is_async) else cute.nvgpu.CopyUniversalOp
    atom = cute.make_copy_atom(kind(), cutlass.Float32, num_bits_per_copy=32)
    threads = cute.make_layout((ROWS, TILE), stride=(TILE, 1))
    copy = cute.make_tiled_copy_tv(atom, threads, cute.make_layout((1, 1)))
    transpose_tile(source, target, copy, is_async).launch(
        grid=(source.shape[1] // TILE, source.shape[0] // TILE, 1),
        block=(ROWS * TILE, 1, 1),
        stream=stream,
    )
