"""A stand-in for the parts of CuPy that the worker uses, so that the worker runs with no GPU.

Device memory is host memory, and every kernel copies its first buffer to its second. A kernel's
time is made up: 100 µs for each layer of its grid. Memory operations, launches and waits are listed
in order in the file $STAND_IN_CALLS. Events are timed in steps of $STAND_IN_TICK_NS, if it is set.
"""

import ctypes
import os
import random
from pathlib import Path
from types import SimpleNamespace

L2_BYTES = 8
_NOISE = 0.001  # a bound, so that a test's tolerance holds for every draw
now_ms, sizes = 0.0, {}


def note(call):
    if log := os.environ.get("STAND_IN_CALLS"):
        with Path(log).open("a") as file:
            print(call, file=file)


class Memory:
    def __init__(self, size):
        note("allocate")
        self.held = ctypes.create_string_buffer(size)
        self.ptr = ctypes.addressof(self.held)


class MemoryPointer:
    def __init__(self, memory, offset):
        self.memory, self.ptr = memory, memory.ptr + offset

    def __add__(self, offset):
        return MemoryPointer(self.memory, self.ptr - self.memory.ptr + offset)

    def memset(self, value, size):
        ctypes.memset(self.ptr, value, size)

    def memset_async(self, value, size, stream):
        note("flush-l2" if size >= L2_BYTES else "memset")
        self.memset(value, size)

    def copy_from_host(self, address, size):
        note("fill")
        ctypes.memmove(self.ptr, address, size)
        sizes[self.ptr] = size

    def copy_to_host(self, address, size):
        note("read")
        ctypes.memmove(address, self.ptr, size)

    def copy_from_device_async(self, other, size, stream):
        ctypes.memmove(self.ptr, other.ptr, size)


class Module:
    ptr = 0

    def load(self, cubin):
        self.launched = False

    def get_function(self, name):
        self.name = name
        return self

    def __call__(self, grid, block, arguments, shared, stream):
        global now_ms
        if self.name == "gate":
            note("gate")
            stream.gated = True
            return
        note("launch")
        assert self.launched or not stream.gated, "a first launch would wait on the closed gate"
        source, target = map(int, arguments[:2])
        if sizes.pop(target, None):  # once after each fill is enough
            ctypes.memmove(target, source, sizes[source])
        self.launched = True
        if "MADE_UP_GPU" in os.environ and "KERNELWATCH_COUNTERS" in os.environ:
            import gpu  # the stand-in for the driver, which the profiler follows

            gpu.launch(None, 100 * grid[2], symbol=self.name)
        now_ms += 0.1 * grid[2] * random.uniform(1 - _NOISE, 1 + _NOISE)


class Stream:
    gated = False

    def synchronize(self):
        note("synchronize")
        self.gated = False


class Event:
    done = False

    def record(self, stream):
        self.at = now_ms


def get_elapsed_time(start, stop):
    if tick_ms := int(os.environ.get("STAND_IN_TICK_NS", "0")) / 1e6:
        return (stop.at // tick_ms - start.at // tick_ms) * tick_ms
    return stop.at - start.at


cuda = SimpleNamespace(
    **{cls.__name__: cls for cls in (Memory, MemoryPointer, Module, Stream, Event)},
    Device=lambda: SimpleNamespace(attributes={"L2CacheSize": L2_BYTES}),
    alloc=lambda size: MemoryPointer(Memory(size), 0),
    alloc_pinned_memory=Memory,
    get_elapsed_time=get_elapsed_time,
    runtime=SimpleNamespace(deviceSynchronize=lambda: None, CUDARuntimeError=OSError),
    driver=SimpleNamespace(funcGetAttribute=lambda *_: 16, CUDADriverError=OSError),
)
