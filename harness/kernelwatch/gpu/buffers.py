"""A launch's arguments on the device."""

from typing import Any

import numpy as np
from cupy import cuda

from kernelwatch.gpu.check import WrongResultError, expected_outputs, verify
from kernelwatch.suite.launch import Array, Buffer, Launch

GUARD_BYTES = 4096  # on each side; a multiple of 256, which keeps cudaMalloc's alignment
_GUARD = 0xFE  # read as a float it is about -1e38, so reading past an input shows too


class _OnDevice:
    def __init__(self, buffer: Buffer, position: int) -> None:
        self.buffer, self.position = buffer, position
        self.initial = buffer.initial(position)
        self.initial.flags.writeable = False  # the reference must leave its inputs alone
        self._lead = GUARD_BYTES + buffer.offset * buffer.dtype.itemsize
        self._whole = self._allocate(self._lead + buffer.nbytes + GUARD_BYTES)
        self.pointer = self._whole + self._lead
        # Kept, because faulting in new pages takes longer than the copy.
        self._on_host = np.empty(self._lead + buffer.nbytes + GUARD_BYTES, np.uint8)
        self._pristine = self._allocate(buffer.nbytes) if buffer.is_restored else None
        if self._pristine is not None:
            self._pristine.copy_from_host(self.initial.ctypes.data, buffer.nbytes)

    @staticmethod
    def _allocate(size: int) -> Any:
        return cuda.MemoryPointer(cuda.Memory(size), 0)  # outside CuPy's pool, so it is freed

    def reset(self) -> None:
        self._whole.memset(_GUARD, self._lead + self.buffer.nbytes + GUARD_BYTES)
        self.pointer.copy_from_host(self.initial.ctypes.data, self.buffer.nbytes)

    def restore(self, stream: Any) -> None:
        if self._pristine is not None:
            self.pointer.copy_from_device_async(self._pristine, self.buffer.nbytes, stream)

    def read(self) -> Array:
        """Raises WrongResultError if the kernel wrote where it must not."""
        whole, end = self._on_host, self._lead + self.buffer.nbytes
        self._whole.copy_to_host(whole.ctypes.data, whole.size)
        for side, band in (("before", whole[: self._lead]), ("past", whole[end:])):
            if count := np.count_nonzero(band != _GUARD):
                edge = "start" if side == "before" else "end"
                raise WrongResultError(
                    f"args[{self.position}]: {count:,} bytes were written {side} its {edge}"
                )
        data = whole[self._lead : end]
        read_only = self.buffer.is_input and not self.buffer.is_output
        if read_only and not np.array_equal(data, self.initial.ravel().view(np.uint8)):
            raise WrongResultError(f"args[{self.position}]: an Input was written to; use InOut")
        return data.view(self.buffer.dtype).reshape(self.buffer.shape)


class Arguments:
    """Made once for a launch, so both sides of a rematch get the same addresses and data."""

    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        held = {at: _OnDevice(buffer, at) for at, buffer in launch.buffers.items()}
        self._held = list(held.values())
        self._inputs = [each.initial for each in self._held if each.buffer.is_input]
        self._expected = expected_outputs(launch, self._inputs)
        self.values: tuple[np.generic, ...] = tuple(
            np.uint64(held[at].pointer.ptr) if isinstance(argument, Buffer) else argument
            for at, argument in enumerate(launch.args)
        )

    def reset(self) -> None:
        """Fill the inputs, poison the outputs and paint the guard bands."""
        for each in self._held:
            each.reset()
        cuda.runtime.deviceSynchronize()

    def restore(self, stream: Any) -> None:
        for each in self._held:
            each.restore(stream)

    def verify(self) -> None:
        contents = [(each.buffer, each.read()) for each in self._held]
        outputs = [data for buffer, data in contents if buffer.is_output]
        verify(self.launch, self._inputs, outputs, self._expected)
