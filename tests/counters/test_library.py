"""The profiler library with the real CUPTI, as far as that goes with no GPU."""

import os
import subprocess
import sys

import pytest

from kernelwatch.commands.shim_library import build_profiler
from kernelwatch.counters.exchange import Exchange

NVPERF = ("libnvperf_host.so", "libnvperf_target.so")
PROGRAM = """
import ctypes, os, sys
ctypes.CDLL("libcupti.so.12")  # as PyTorch for CUDA 12 does
ctypes.CDLL(os.environ["CUDA_INJECTION64_PATH"]).InitializeInjection()
for name in sys.argv[1:]:
    ctypes.CDLL(name)  # as CUPTI opens them
print(open("/proc/self/maps").read())
"""


@pytest.fixture
def other_toolkit(driver_of, tmp_path):
    driver_of(13000)  # this puts tmp_path on the search path
    for name in ("libcupti.so.12", *NVPERF):
        subprocess.run(["cc", "-shared", "-xc", os.devnull, "-o", tmp_path / name], check=True)


@pytest.mark.usefixtures("other_toolkit")
def test_counters_are_read_with_our_cupti_and_its_own_libraries(cache, tmp_path):
    profiler = build_profiler(cache, 13)
    variables = os.environ | Exchange(tmp_path).variables(profiler.library, profiler.cupti)
    command = [sys.executable, "-c", PROGRAM, *NVPERF]
    maps = subprocess.check_output(command, env=variables, text=True).splitlines()
    loaded = {line[line.index("/") :] for line in maps if "libnvperf" in line or ".so.13" in line}
    ours = (profiler.cupti.with_name(name).resolve() for name in (profiler.cupti.name, *NVPERF))
    assert loaded == set(map(str, ours))
