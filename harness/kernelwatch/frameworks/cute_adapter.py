"""The CuTe DSL, which compiles a host function together with the kernels that it launches."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any
from unittest.mock import MagicMock

import numpy as np

from kernelwatch.frameworks.adapter import Adapter, Seen, padded
from kernelwatch.frameworks.tensor import Tensor

# Of the lowered host function:
#   %7 = llvm.mlir.constant(64 : i32) : i32
#   %18 = llvm.getelementptr %11[0, 0, 0] : ... !llvm.struct<(array<3 x i32>, array<3 x i32>, ...
#   llvm.store %7, %18 : i32, !llvm.ptr
#   %78 = llvm.mlir.addressof @kernels_kernel_cutlass_transpose_0 : !llvm.ptr
#   %80 = llvm.call @_cudaLaunchKernelEx(%68, %79, %71)
_CONSTANT = re.compile(r"(%\w+) = llvm.mlir.constant\((\d+) : i\d+\)")
_FIELD = re.compile(r"(%\w+) = llvm.getelementptr %\w+\[0, ([\d, ]+)\].*struct<\(array<3 x i32>")
_STORE = re.compile(r"llvm.store (%\w+), (%\w+)")
_KERNEL = re.compile(r"llvm.mlir.addressof @kernels_(\w+)")
_LAUNCH = "llvm.call @_cudaLaunchKernel"
_GRID, _BLOCK, _SHARED = ("0, 0", "0, 1", "0, 2"), ("1, 0", "1, 1", "1, 2"), "2"


class CuteAdapter(Adapter):
    def __init__(self, arch: str | None, on_gpu: bool) -> None:
        super().__init__(arch, on_gpu)
        self._dumps = tempfile.TemporaryDirectory()
        self._names: dict[str, str] = {}  # by mangled name
        self._report = ""
        settings = {  # read on import
            "DUMP_DIR": self._dumps.name,
            "KEEP": "cubin",
            "LINEINFO": "1",
            "DISABLE_FILE_CACHING": "1",
            "COMPILER_OPT": f"{os.environ.get('CUTE_DSL_COMPILER_OPT', '')} warnings{{ptx}}",
            "DRYRUN": str(int(not (arch or on_gpu))),
        }
        if not on_gpu:
            settings["ARCH"] = arch or "sm_90a"
        os.environ |= {f"CUTE_DSL_{name}": value for name, value in settings.items()}
        self._dsl = import_module("cutlass.cutlass_dsl").CuTeDSL
        if arch or on_gpu:
            self._watch_compiler()
        else:
            _inside("compiler").CompileCallable.__call__ = lambda *_, **__: MagicMock()

    def take_turn(self, owner: str, arch: str | None) -> None:
        super().take_turn(owner, arch)
        if arch:
            self._dsl._get_dsl().envar.arch = arch

    def _watch_compiler(self) -> None:
        compiled = _inside("jit_executor").JitCompiledFunction
        mangle, make = self._dsl.mangle_name, compiled.__init__

        def mangled(dsl: Any, name: str, *args: Any, **named: Any) -> Any:
            self._names[result := mangle(dsl, name, *args, **named)] = name
            return result

        def reported(session: Any) -> str:
            self._report = "\n".join(map(_whole_text, session._collected_diagnostics()))
            session._success_is_error = False
            return ""

        def made(function: Any, *args: Any, **named: Any) -> None:
            make(function, *args, **named)
            if cubin := function.__cubin__:
                self.cubins.append(cubin)
            if not self.on_gpu:
                seen = list(self._launches_of(function))
                function.run_compiled_program = lambda _: self.launches.extend(seen)
                function.to = lambda device=None: function

        self._dsl.mangle_name, compiled.__init__ = mangled, made
        _inside("diagnostics").CompilerDiagnosticSession.format_success = reported

    def _launches_of(self, function: Any) -> Iterator[Seen]:
        for symbol, config in _configured(str(function.ir_module)):
            fitting = (each for each in self._names if symbol.startswith(f"kernel_{each}"))
            name = self._names.get(max(fitting, key=len, default=""))
            seen = Seen(function.__cubin__, symbol, self._report, name=name)
            if all(config.get(field) for field in (*_GRID, *_BLOCK)):
                grid, block = (padded(config[at] for at in part) for part in (_GRID, _BLOCK))
                seen = seen._replace(grid=grid, block=block)
            yield seen._replace(dynamic_shared_bytes=config.get(_SHARED))

    def array(self, address: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> object:
        return Tensor(address, shape, dtype, dtype)

    @contextmanager
    def using(self, stream: Any) -> Iterator[object]:
        yield import_module("cuda.bindings.driver").CUstream(stream.ptr if stream else 0)


def _inside(module: str) -> Any:
    return import_module(f"cutlass.base_dsl.{module}")


def _whole_text(diagnostic: Any) -> str:
    """The warning of a spill quotes ptxas in one of its fields."""
    return str(vars(diagnostic)).replace("\\n", "\n").replace("\\'", "'")


def _configured(host_code: str) -> Iterator[tuple[str, dict[str, int | None]]]:
    """Each launch's symbol and fields. One that depends on an argument is None."""
    constants: dict[str, int] = {}
    fields: dict[str, str] = {}
    config: dict[str, int | None] = {}
    symbol = ""
    for line in host_code.splitlines():
        if "llvm.func " in line:
            constants, fields, config = {}, {}, {}
        elif found := _CONSTANT.search(line):
            constants[found[1]] = int(found[2])
        elif found := _FIELD.search(line):
            fields[found[1]] = found[2]
        elif (found := _STORE.search(line)) and found[2] in fields:
            config[fields[found[2]]] = constants.get(found[1])
        elif found := _KERNEL.search(line):
            symbol = found[1]
        elif _LAUNCH in line:
            yield symbol, dict(config)


ADAPTER = CuteAdapter
