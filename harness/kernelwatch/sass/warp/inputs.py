"""What the sampled warps start from: their indices, the launch and the kernel's arguments."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kernelwatch.records import Dim3
from kernelwatch.records.architectures import number
from kernelwatch.sass.warp.values import ZERO, Value, constant, uniform, varying

LANES = 32
# The high word of a generic address in shared memory. It is made up, and above any real buffer's.
SHARED_WINDOW = 1 << 30
_FEWEST_WARPS = 16
_LITERAL_BANK = 2
_AXES = "XYZ"
# Multiples of these irrational numbers spread the sampled blocks evenly over each axis of a grid.
_STRIDES = (0.6180339887, 0.4142135624, 0.7320508076)
_UNKNOWN_GRID = (5, 3, 1)  # the blocks that are sampled from a grid of unknown size
_UNIFORM_REGISTERS = ("SR_SWIN", "SR_LWIN", "SR_SMEMSZ", "SR_VIRT", "SR_Cga", "SR_Gpc", "SR_CLOCK")


class Parameter(NamedTuple):
    offset: int  # in constant bank 0
    width: int
    value: bytes | None = None


class Inputs:
    """The special registers and constants, for every warp of a block and a spread of blocks."""

    def __init__(
        self,
        arch: str,
        block: Dim3,
        grid: Dim3 | None,
        parameters: Sequence[Parameter],
        literals: bytes,
    ) -> None:
        warps = math.ceil(math.prod(block) / LANES)
        rows = np.arange(warps * math.ceil(_FEWEST_WARPS / warps), dtype=np.uint32)[:, None]
        lane = np.arange(LANES, dtype=np.uint32)[None, :]
        thread = rows % np.uint32(warps) * np.uint32(LANES) + lane
        self.active = thread < math.prod(block)
        below = (np.uint32(1) << lane) - np.uint32(1)
        own = np.uint32(1) << lane
        masks = {"EQ": own, "LT": below, "LE": below | own, "GE": ~below, "GT": ~(below | own)}
        self._special = {f"SR_{name}MASK": Value(mask) for name, mask in masks.items()}
        # Each sampled block stands for the first of its cluster.
        self._special |= {"SR_LANEID": Value(lane), "SR_CgaCtaId": ZERO, "SRZ": ZERO}
        self._constants: dict[tuple[int, int, int], Value] = {}
        self._special["SR_SWINHI"] = constant(SHARED_WINDOW)
        if number(arch) < 90:  # these keep the window's address in the constant bank
            self._constants = {(0, 0x18, 4): ZERO, (0, 0x1C, 4): constant(SHARED_WINDOW)}
        dimensions_at = 0x360 if number(arch) >= 100 else 0
        for n, axis in enumerate(_AXES):
            index = thread // np.uint32(math.prod(block[:n])) % np.uint32(block[n])
            self._special[f"SR_TID.{axis}"] = Value(index.astype(np.uint32))
            blocks = (rows * _STRIDES[n] % 1 * (grid or _UNKNOWN_GRID)[n]).astype(np.uint32)
            self._special[f"SR_CTAID.{axis}"] = Value(blocks)
            self._constants[0, dimensions_at + 4 * n, 4] = constant(block[n])
            size = constant(grid[n]) if grid else uniform(["the grid's size"])
            self._constants[0, dimensions_at + 12 + 4 * n, 4] = size
        self._parameters, self._literals = parameters, literals
        self._offsets = [parameter.offset for parameter in parameters]

    def special(self, name: str) -> Value:
        if name in self._special:
            return self._special[name]
        return uniform([name]) if name.startswith(_UNIFORM_REGISTERS) else varying([name])

    def constant(self, bank: int, offset: int, size: int = 4) -> Value:
        """Return `size` bytes of constant memory, as an unsigned number."""
        key = bank, offset, size
        if key not in self._constants:
            self._constants[key] = self._read(bank, offset, size)
        return self._constants[key]

    def _read(self, bank: int, offset: int, size: int) -> Value:
        if bank == _LITERAL_BANK and offset + size <= len(self._literals):
            return constant(int.from_bytes(self._literals[offset : offset + size], "little"))
        position = bisect_right(self._offsets, offset) if bank == 0 else 0
        if not position:
            return uniform(["a variable's address" if bank == 4 else "constant memory"])
        start, _, value = self._parameters[position - 1]
        if value is None or offset - start >= len(value):
            return uniform([f"argument {position}"])
        # A word that is loaded whole may also hold the narrow arguments that follow.
        data = bytearray(size)
        for start, width, value in self._parameters[position - 1 : position + 3]:
            for at in range(max(start, offset), min(start + width, offset + size)):
                data[at - offset] = value[at - start] if value else 0
        return constant(int.from_bytes(data, "little"))
