"""A family's shared library, ready to launch. Its other half is toolchain/launcher.cu."""

import ctypes
from pathlib import Path
from typing import Any

import numpy as np


class LauncherError(Exception):
    """The launcher, or a CUDA call in it, failed."""


class LoadedLibrary:
    runs_host_code = True

    def __init__(self, library: Path) -> None:
        self._launch = ctypes.CDLL(str(library), ctypes.RTLD_LOCAL).kernelwatch_launch
        self._launch.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_size_t]
        self._why = ctypes.create_string_buffer(500)

    def launch(self, arguments: tuple[np.generic, ...], stream: Any) -> None:
        values = [np.array(each) for each in arguments]
        addresses = (ctypes.c_void_p * len(values))(*(each.ctypes.data for each in values))
        if self._launch(addresses, stream.ptr, self._why, len(self._why)):
            raise LauncherError(self._why.value.decode(errors="replace"))
