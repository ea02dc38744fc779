"""Builds the shim and the profiler on first use, and finds the CUPTI that they fall back on."""

import os
import shutil
import tempfile
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from kernelwatch.base import child
from kernelwatch.base.atomic import write_atomically
from kernelwatch.base.digest import digest
from kernelwatch.base.errors import UnavailableError
from kernelwatch.base.run_process import captured
from kernelwatch.toolchain.cache import CacheEntry
from kernelwatch.toolchain.locate import INSTALL_HINT, find_installation, prefixes

_SOURCES = Path(__file__).with_name("shim")
_LIBRARY = "libkernelwatch.so"  # watch.c knows this name
_SHARED = ("lines.c", "ranges.c", "table.c")
_WATCHER = ("link.c", "loader.c", "sums.c", "watch.c")
_PROFILER = ("hardware.c", "instructions.c", "profile.c")
_OPTIONS = ("-std=gnu11", "-O2", "-shared", "-fPIC", "-fvisibility=hidden")
NEWEST_CUDA = 13
_LIBRARY_FOLDERS = ("lib", "lib64", "lib/*-linux-gnu")


@dataclass(frozen=True)
class Shim:
    library: Path
    cupti: Path


class _Built(CacheEntry):
    def needed_files(self, path: Path) -> list[Path]:
        return [path.with_name(_LIBRARY)]


def find_cupti(driver_major: int) -> tuple[Path, Path]:
    """Return the library and the include folder of the newest CUPTI that the driver can run."""
    for major in range(min(driver_major, NEWEST_CUDA), 11, -1):
        for prefix in prefixes(major):
            for top in (prefix, prefix.parent / "cuda_cupti", prefix / "extras/CUPTI"):
                found = (top.glob(f"{folder}/libcupti.so.{major}") for folder in _LIBRARY_FOLDERS)
                library = next(chain.from_iterable(found), None)
                if library and (top / "include/cupti_activity.h").exists():
                    return library, top / "include"
    wheel = "nvidia-cuda-cupti" if driver_major > 12 else "nvidia-cuda-cupti-cu12"
    cause = f"CUPTI, which watches a command's kernels, was not found for CUDA {driver_major}."
    raise UnavailableError(cause, f"Run `pip install {wheel}`. {INSTALL_HINT}")


def build_shim(cache: Path, driver_major: int) -> Shim:
    return _build(cache, driver_major, _WATCHER, "watches a command")


def build_profiler(cache: Path, driver_major: int) -> Shim:
    return _build(cache, driver_major, _PROFILER, "reads hardware counters")


def _build(cache: Path, driver_major: int, names: tuple[str, ...], purpose: str) -> Shim:
    cupti, include = find_cupti(driver_major)
    sources = [_SOURCES / name for name in (*_SHARED, *names)]
    texts = [file.read_text() for file in (*sources, *sorted(_SOURCES.glob("*.h")))]
    key = digest(texts, _OPTIONS, os.uname().machine)
    entry = cache / "shim" / key / "built"
    if not _Built.load(entry):
        folders = [include, *find_installation(driver_major).include_dirs, _SOURCES / "cxx"]
        write_atomically(entry.with_name(_LIBRARY), _compiled(sources, folders, purpose))
        _Built().save(entry)
    return Shim(entry.with_name(_LIBRARY), Path(os.environ.get("KERNELWATCH_CUPTI") or cupti))


def _compiled(sources: list[Path], folders: list[Path], purpose: str) -> bytes:
    hint = "Install a C compiler and libc's headers, as with `apt install gcc libc6-dev`."
    if not (compiler := next(filter(None, map(shutil.which, ("cc", "gcc", "clang"))), None)):
        cause = f"The library that {purpose} needs a C compiler, and none is on PATH."
        raise UnavailableError(cause, hint)
    with tempfile.TemporaryDirectory() as scratch:
        command: list[str | Path] = [compiler, *_OPTIONS, *(f"-I{folder}" for folder in folders)]
        command += [*sources, "-o", _LIBRARY, "-ldl", "-lpthread"]
        done = captured(command, Path(scratch), child.environment(), one_stream=True)
        if done.returncode:
            errors = "\n".join(done.stdout.splitlines()[:10])
            raise UnavailableError(f"The library that {purpose} does not build:\n{errors}", hint)
        return Path(scratch, _LIBRARY).read_bytes()
