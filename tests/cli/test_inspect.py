import json
import subprocess

import pytest

from kernelwatch.toolchain.locate import find_program
from support import SOURCE, command, write

TILED = '#include "tile.h"\n' + 'extern "C" __global__ void __launch_bounds__(128) k(float* p) {'
TILED += "__shared__ float s[TILE]; s[threadIdx.x] = *p; __syncthreads(); *p = s[PICK]; }"


def kernels(folder, *args):
    return json.loads(command(folder, "inspect", *args, "--json").stdout)["kernels"]


def test_the_table(tmp_path):
    write(tmp_path, {"src/k.cu": TILED, "inc/tile.h": "#define TILE 4096"})
    args = ["src/k.cu", "-I", "inc", "-DPICK=3", "--arch", "sm_89"]
    (found,) = kernels(tmp_path, *args)
    assert command(tmp_path, "inspect", *args, "--brief").stdout.splitlines()[::2] == [
        "kernel    arch      registers  spill st/ld    stack    shared      block  occupancy",
        f"k         sm_89   {found['registers']:>11}  0/0 B          0 B      16384 B       128  "
        "42%: 5 blocks/SM, limited by shared memory",
    ]
    (over,) = kernels(tmp_path, *args, "--block", "64", "--dynamic-smem", "90000")
    assert (over["occupancy"]["blocks_per_sm"], over["threads_per_block"]) == (0, 64)
    assert [hazard["code"] for hazard in over["hazards"]] == ["shared-memory-over-limit"]


def test_the_default_architectures_and_the_public_keys(tmp_path):
    write(tmp_path, {"k.cu": SOURCE})
    found = kernels(tmp_path, "k.cu", "-D", "SUMS=64")
    assert [each["arch"] for each in found] == ["sm_80", "sm_89", "sm_90"]
    for each in found:
        assert (each["name"], each["spill_store_bytes"], each["spill_load_bytes"]) == (
            "total",
            0,
            0,
        )
        assert each["registers"] > 64 and each["occupancy"]["limited_by"] == "registers"
        assert each["hazards"] == []


def test_ptx_cubins_objects_and_libraries_agree(tmp_path, host_compiler):
    write(tmp_path, {"k.cu": "#include <cassert>\n#define SUMS 64" + SOURCE})
    nvcc = [find_program("nvcc"), "-arch=sm_90", "-Xcompiler=-fPIC", "k.cu"]
    for flag, name in (("-ptx", "k.ptx"), ("-cubin", "k.cubin"), ("-c", "k.o")):
        subprocess.run([*nvcc, flag, "-o", name], cwd=tmp_path, check=True)
    subprocess.run([host_compiler, "-shared", "k.o", "-o", "k.so"], cwd=tmp_path, check=True)
    first, *others = (kernels(tmp_path, name) for name in ("k.ptx", "k.cubin", "k.o", "k.so"))
    assert [(each["arch"], each["registers"] > 64) for each in first] == [("sm_90", True)]
    assert others == [first] * 3
    refused = command(tmp_path, "inspect", "k.so", "--arch", "sm_80", status=2)
    assert "k.so holds code for sm_90 only" in refused.stderr


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["absent.cu"], "absent.cu is not a file"),
        (["empty.cu"], "No kernel was found in empty.cu"),
        (["notes.txt"], "No kernel was found in notes.txt"),
        (["bad.cu"], "bad.cu does not compile for sm_80:\nbad.cu(1): error"),
        (["bad.ptx"], "bad.ptx does not assemble"),
        (["cut.cubin"], "cut.cubin cannot be read: a damaged cubin"),
        (["empty.cu", "--arch", "hopper"], "--arch: 'hopper' is not one of"),
    ],
)
def test_bad_input(tmp_path, args, cause):
    cut = b"\x7fELF\x02" + bytes(13) + b"\xbe\x00"
    files = {"empty.cu": "", "notes.txt": "x", "bad.cu": "x y", "bad.ptx": "x", "cut.cubin": cut}
    write(tmp_path, files)
    assert cause in command(tmp_path, "inspect", *args, status=2).stderr
