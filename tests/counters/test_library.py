"""The profiler library with the real CUPTI, as far as that goes with no GPU."""

import os
import subprocess
import sys

from kernelwatch.commands.shim_library import build_profiler
from kernelwatch.counters.exchange import Exchange

NAMES = ("libnvperf_host.so", "libnvperf_target.so")
PROGRAM = f"""
import ctypes, os
ctypes.CDLL(os.environ["CUDA_INJECTION64_PATH"]).InitializeInjection()
for name in {NAMES}:
    ctypes.CDLL(name)  # as CUPTI opens them
print(open("/proc/self/maps").read())
"""


def test_cupti_gets_its_own_libraries_and_not_those_of_another_toolkit(cache, driver_of, tmp_path):
    driver_of(13000)  # this puts tmp_path on the search path
    for name in NAMES:
        subprocess.run(["cc", "-shared", "-xc", os.devnull, "-o", tmp_path / name], check=True)
    profiler = build_profiler(cache, 13)
    variables = os.environ | Exchange(tmp_path).variables(profiler.library, profiler.cupti)
    maps = subprocess.check_output([sys.executable, "-c", PROGRAM], env=variables, text=True)
    loaded = {line[line.index("/") :] for line in maps.splitlines() if "libnvperf" in line}
    assert loaded == {str(profiler.cupti.with_name(name).resolve()) for name in NAMES}
