"""What a test's program imports to launch on the stand-in for CUDA (cuda.c). Times are made up."""

import ctypes
import os
import random
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p

_FOLDER = os.environ["MADE_UP_GPU"]  # it holds the libraries and the cubins
_NOISE = 0.001  # a bound, so that a test's tolerance holds for every draw, even of one sample
cuda = ctypes.CDLL("libcuda.so.1")
cuda.made_up_load.restype = c_void_p
cuda.made_up_load.argtypes = [c_char_p, c_size_t, c_char_p, c_int, c_int]
_LAUNCH = [c_void_p, c_int, c_int, c_int, c_uint64, c_void_p]
_functions = {}


def _function(symbol, cubin, count):
    if not _functions:
        cuda.made_up_start()
    if (symbol, cubin, count) not in _functions:
        code = cubin and open(f"{_FOLDER}/{cubin}.cubin", "rb").read()  # noqa: SIM115, PTH123
        _functions[symbol, cubin, count] = cuda.made_up_load(
            code, len(code or ""), symbol.encode(), 32, count
        )
    return _functions[symbol, cubin, count]


def _nanoseconds(microseconds):
    return round(1000 * microseconds * random.uniform(1 - _NOISE, 1 + _NOISE))


def launch(cubin, microseconds, grid=128, block=256, arguments=(), stream=7, symbol="total"):
    """Launch the kernel of one of the cubins that made_up_driver.py compiles."""
    values = (c_int64 * 8)(*arguments)
    cuda.made_up_launch.argtypes = _LAUNCH
    function = _function(symbol, cubin, len(arguments))
    cuda.made_up_launch(function, grid, block, stream, _nanoseconds(microseconds), values)


def library(file, symbol, microseconds):
    """Launch from inside a library: libcublas.so.13 or libtorch_cuda.so."""
    function, through = _function(symbol, None, 0), ctypes.CDLL(f"{_FOLDER}/{file}").launch
    through.argtypes = _LAUNCH
    through(function, 64, 128, 7, _nanoseconds(microseconds), None)


def graph(cubin, microseconds, replays):
    cuda.made_up_graph.argtypes = [c_void_p, c_int, c_int, c_uint64, c_int]
    cuda.made_up_graph(_function("total", cubin, 0), 128, 256, _nanoseconds(microseconds), replays)


def upload(size, microseconds):
    _function("none", None, 0)
    cuda.made_up_copy(1, c_uint64(size), c_uint64(_nanoseconds(microseconds)))
