import os
import shutil

import pytest

from kernelwatch.config import Config
from kernelwatch.gpu.device import Device, NoGpuError, find_device
from kernelwatch.pipeline import runner
from kernelwatch.project import wheel_folder
from kernelwatch.toolchain.compiler import Compiler
from kernelwatch.toolchain.locate import find_installation
from made_up import GPU
from support import ROOT, Repo


def pytest_collection_modifyitems(items):
    try:
        find_device()
        mark = None
    except NoGpuError as why:
        mark = pytest.mark.skip(reason=f"needs a GPU: {why}")
    for item in items:
        if mark and item.get_closest_marker("gpu"):
            item.add_marker(mark)


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    """Cold for each test run, and shared by its processes."""
    base = tmp_path_factory.getbasetemp()
    return (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"


@pytest.fixture(autouse=True)
def isolated(request, monkeypatch, cache):
    monkeypatch.setenv("KERNELWATCH_CACHE", str(cache))
    monkeypatch.delenv("KERNELWATCH_RUNNER", raising=False)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "Test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.invalid")
    if not request.node.get_closest_marker("gpu"):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # the same answers on every machine


@pytest.fixture(scope="session")
def compiler(cache):
    return Compiler(find_installation(None), cache, wheel_folder(ROOT, Config()))


@pytest.fixture
def repo(tmp_path):
    """A watched repository on a branch named trunk, with nothing committed."""
    return Repo(tmp_path / "répo one")


@pytest.fixture
def stand_in_cupy(monkeypatch):
    """In this process there seems to be a GPU, and the real worker runs on made-up times."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests/stand_in"), prepend=os.pathsep)
    monkeypatch.setattr(runner, "find_device", lambda: Device(GPU.gpu, f"made-up-{os.getpid()}"))


@pytest.fixture
def host_compiler():
    return shutil.which("g++") or pytest.skip("needs g++")
