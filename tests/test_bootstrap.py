import subprocess
import sys

import pytest

from support import ROOT


@pytest.mark.parametrize(("release", "extra"), [(0, []), (12040, ["cuda12"]), (13010, ["cuda13"])])
def test_the_cupy_build_follows_the_driver(tmp_path, host_compiler, monkeypatch, release, extra):
    stand_in = f'extern "C" int cuDriverGetVersion(int* v) {{ *v = {release}; return 0; }}'
    build = [host_compiler, "-shared", "-fPIC", "-xc++", "-", "-o", tmp_path / "libcuda.so.1"]
    subprocess.run(build, input=stand_in, text=True, check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path), prepend=":")
    ask = [sys.executable, "-B", "-c", "import bootstrap; print(bootstrap.cupy_extra())"]
    assert subprocess.check_output(ask, cwd=ROOT / "scripts", text=True) == f"{extra}\n"
