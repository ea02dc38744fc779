"""CuPy's RawKernel and RawModule, compiled by CuPy with its own options and headers."""

import io
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import MagicMock

import cupy
import numpy as np
from cupy.cuda import compiler

from kernelwatch.frameworks.adapter import Adapter, Seen, padded

_RAW_KERNEL, _RAW_MODULE = cupy.RawKernel, cupy.RawModule
Symbols = dict[str, str]  # by name expression


class CupyAdapter(Adapter):
    def __init__(self, arch: str | None, on_gpu: bool) -> None:
        super().__init__(arch, on_gpu)
        self.compiled: list[tuple[bytes, Symbols, str]] = []  # each with ptxas's report
        os.environ["CUPY_CACHE_IN_MEMORY"] = "1"  # a hit on disk would pass us by
        self._watch_nvrtc()
        if on_gpu:
            cupy.RawKernel, cupy.RawModule = _marked(_RAW_KERNEL, self), _marked(_RAW_MODULE, self)
            return
        _Module.adapter, cupy.RawKernel, cupy.RawModule = self, _Kernel, _Module
        if arch:
            compiler._get_arch = lambda: arch.removeprefix("sm_").rstrip("af")
            compiler._get_arch_for_options_for_nvrtc = lambda _=None: (f"-arch={arch}", "cubin")
            compiler.function = SimpleNamespace(Module=_Unloaded)

    def _watch_nvrtc(self) -> None:
        original = compiler._NVRTCProgram.compile
        # None changes the machine code. A hit in the driver's cache would have no report.
        more: tuple[str, ...] = ("-lineinfo", "--ptxas-options=-v")
        more += ("--no-cache",) * (tuple(cupy.cuda.nvrtc.getVersion()) >= (12, 9))

        def watched(program: Any, options: Sequence[str] = (), log_stream: Any = None) -> Any:
            if program.method != "cubin":
                return original(program, options, log_stream)
            given = [each for each in options if each not in (*more, "--generate-line-info")]
            if self.arch:  # with its suffix, which CuPy never adds
                given = [f"-arch={self.arch}" if e.startswith("-arch=sm_") else e for e in given]
            cubin, symbols = original(program, (*given, *more), log := io.StringIO())
            self.cubins.append(whole := cubin + b"\0")  # CuPy cuts it, as if it ended a text
            self.compiled.append((whole, symbols or {}, log.getvalue()))
            return cubin, symbols

        compiler._NVRTCProgram.compile = watched

    def array(self, address: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> object:
        memory = cupy.cuda.UnownedMemory(address, math.prod(shape) * dtype.itemsize, None, 0)
        return cupy.ndarray(shape, dtype, cupy.cuda.MemoryPointer(memory, 0))

    def scalar(self, value: np.generic) -> object:
        return value

    @contextmanager
    def using(self, stream: Any) -> Iterator[object]:
        with stream or nullcontext():
            yield stream or MagicMock(ptr=0)

    def source(self, code: str | None) -> str:
        """CuPy shares one module between equal texts, though their headers may differ."""
        if code is None:
            raise TypeError("RawModule(path=) is not read; give code=, or use `build` for the file")
        return f"{_place_of(code, Path.cwd())}{code}\n// {self.owner}\n"


class _Unloaded(cupy.cuda.function.Module):  # type: ignore[misc]
    def load(self, cubin: bytes) -> None:
        """That would take a GPU."""


@cache
def _place_of(code: str, root: Path) -> str:
    """A #line that names the tree's file in which this text stands, for diffs and crashes."""
    for path in sorted(root.rglob("*")):
        if path.is_file() and (name := str(path.relative_to(root))).isprintable():
            before, found, _ = path.read_text(errors="replace").partition(code)
            if found and not set(name) & set('"\\'):
                return f'#line {before.count(chr(10)) + 1} "{name}"\n'
    return ""


def _marked(real: Any, adapter: CupyAdapter) -> Any:
    def make(code: str | None = None, *more: Any, **named: Any) -> Any:
        code = adapter.source(code) if adapter.owner else code
        return real(code, *more, **named) if more else real(code=code, **named)

    return make


class _Module:
    """RawModule, where there is no GPU to load it into."""

    adapter: CupyAdapter

    def __init__(
        self,
        *,
        code: str | None = None,
        path: str | None = None,
        options: Sequence[str] = (),
        backend: str = "nvrtc",
        translate_cucomplex: bool = False,
        enable_cooperative_groups: bool = False,
        name_expressions: Sequence[str] | None = None,
        jitify: bool = False,
    ) -> None:
        self.code, self.options, self.backend = code, tuple(options), backend
        self.name_expressions = tuple(name_expressions) if name_expressions else None
        self._switches = translate_cucomplex, enable_cooperative_groups, bool(jitify)
        self._compiled: tuple[bytes, Symbols, str] | None = None

    def compile(self, log_stream: object = None) -> None:
        """Put off until a launch, so that a script's other kernels cost nothing."""

    def get_function(self, name: str) -> "_Kernel":
        kernel = _Kernel("", name)
        kernel.module = self
        return kernel

    def launched(self, name: str, grid: Any, block: Any, shared_bytes: int) -> None:
        adapter = self.adapter
        if self.backend != "nvrtc":
            raise TypeError(
                "backend='nvcc' is not read; leave it out, or give the file as `source`"
            )
        if not adapter.arch:
            adapter.sources.append((self.code or adapter.source(None), self.options))
            return
        if not self._compiled:
            unremembered = cupy._core.raw._get_raw_module.__wrapped__  # the memo asks for a device
            source, names = adapter.source(self.code), self.name_expressions
            unremembered(source, None, self.options, "nvrtc", *self._switches, names, None)
            self._compiled = adapter.compiled[-1]
        cubin, symbols, report = self._compiled
        shape = padded(grid), padded(block), int(shared_bytes)
        adapter.launches.append(Seen(cubin, symbols.get(name, name), report, *shape))


class _Kernel:
    """RawKernel, likewise. Its attributes, such as max_dynamic_shared_size_bytes, may be set."""

    def __init__(
        self, code: str, name: str, options: Sequence[str] = (), backend: str = "nvrtc", **more: Any
    ) -> None:
        self.code, self.name, self.options, self.backend = code, name, tuple(options), backend
        self.module = _Module(code=code, options=options, backend=backend, **more)

    def compile(self, log_stream: object = None) -> None:
        """As for a module."""

    def __call__(self, grid: Any, block: Any, args: Any, shared_mem: int = 0, **_: Any) -> None:
        self.module.launched(self.name, grid, block, shared_mem)


ADAPTER = CupyAdapter
