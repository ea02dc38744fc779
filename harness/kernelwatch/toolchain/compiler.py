"""A variant and an architecture -> a cubin, through NVRTC and a cache keyed by content."""

import json
import re
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernelwatch import child
from kernelwatch.errors import MachineError
from kernelwatch.files import write_atomically
from kernelwatch.records import Failure, digest
from kernelwatch.suite.cases import Variant
from kernelwatch.toolchain.headers import HeaderLibraries
from kernelwatch.toolchain.includes import Includes, Scanner
from kernelwatch.toolchain.locate import INSTALL, Installation

TIME_LIMIT = 600
_SCRIPT = Path(__file__).with_name("nvrtc_process.py")
_STANDARD_HEADERS = Path(__file__).with_name("include")
_INTERRUPTIONS = (-signal.SIGKILL, -signal.SIGTERM, -signal.SIGINT, -signal.SIGHUP)


@dataclass(frozen=True)
class Binary:
    path: Path
    symbol: str | None  # the entry's mangled name
    report: str


@dataclass(frozen=True)
class Job:
    """A variant with its headers found, ready to compile for any architecture."""

    tree: Path
    variant: Variant
    options: tuple[str, ...]
    includes: Includes


class Compiler:
    def __init__(self, installation: Installation, cache: Path, wheels: Path | None = None) -> None:
        self._installation = installation
        self._binaries = cache / "binaries"
        self._libraries = HeaderLibraries(cache / "headers", wheels)
        self._scanner = Scanner()
        done = self._call({}, Path.cwd())
        found = re.search(r"release [\d.]+, V([\d.]+)", done.stdout)
        if not found:
            reason = done.stderr.strip().rpartition("\n")[2]
            raise MachineError(f"{installation.nvrtc} does not work: {reason}", INSTALL)
        self.architectures: list[int] = json.loads(done.stdout)["archs"]
        self.versions = {
            "nvrtc": found[1],
            "cudart": self._macro("cuda_runtime_api.h", "CUDART_VERSION"),
            "cccl": self._macro("cuda/std/__cccl/version.h", "CCCL_VERSION"),
        }

    def _macro(self, header: str, name: str) -> str:
        for folder in self._installation.include_dirs:
            if (folder / header).exists() and (
                found := re.search(
                    rf"define {name}\s+(\d+)".encode(), (folder / header).read_bytes()
                )
            ):
                return found[1].decode()
        return "unknown"

    def prepare(self, tree: Path, variant: Variant) -> Job:
        """Raises BadPinError if a header library does not exist."""
        folders: list[str | Path] = [
            *variant.include_dirs,
            *(folder for pin in variant.headers for folder in self._libraries.include_dirs(pin)),
            *self._installation.include_dirs,
            _STANDARD_HEADERS,
        ]
        options = ["-default-device", "--ptxas-options=-v"]
        if not any(option.startswith(("-std", "--std")) for option in variant.options):
            options.append("-std=c++17")
        if tuple(map(int, self.versions["nvrtc"].split("."))) >= (12, 9):
            options.append("--no-cache")  # a hit in the driver's cache has no ptxas report
        options += [*variant.options, *(f"-I{folder}" for folder in folders)]
        search = [tree / folder for folder in folders]
        includes = self._scanner.scan(tree, variant.source, search, variant.options)
        return Job(tree, variant, tuple(options), includes)

    def is_cached(self, job: Job, arch: str) -> bool:
        return self._cached(self._cubin(job, arch)) is not None

    def compile(self, job: Job, arch: str) -> Binary | Failure:
        """Safe to call from many threads and processes."""
        cubin = self._cubin(job, arch)
        answer = self._cached(cubin) or self._compile(job, arch, cubin)
        if answer["ok"]:
            return Binary(cubin, answer["symbol"], answer["log"])
        return Failure(kind="compile", message=_errors(answer["log"], job.variant))

    def _cubin(self, job: Job, arch: str) -> Path:
        variant = job.variant
        key = digest(
            self.versions, variant.source, variant.entry, job.options, job.includes.digest, arch
        )
        return self._binaries / key[:2] / f"{key}.cubin"

    @staticmethod
    def _cached(cubin: Path) -> dict[str, Any] | None:
        try:
            answer: dict[str, Any] = json.loads(cubin.with_suffix(".answer").read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        return answer if cubin.exists() or not answer["ok"] else None

    def _compile(self, job: Job, arch: str, cubin: Path) -> dict[str, Any]:
        with tempfile.TemporaryDirectory() as scratch:
            output = Path(scratch, "kernel.cubin")
            request = {
                "source": job.variant.source,
                "entry": job.variant.entry,
                "options": [f"-arch={arch}", *job.options],
                "output": str(output),
            }
            try:
                done = self._call(request, job.tree)
            except subprocess.TimeoutExpired:
                return {"ok": False, "log": f"the compiler did not finish in {TIME_LIMIT} s"}
            if done.returncode > 0 or done.returncode in _INTERRUPTIONS:
                raise MachineError(
                    f"Compiling {job.variant.source} ended with "
                    f"{child.describe_exit(done.returncode)}. {done.stderr.strip()[-300:]}",
                    "Check that memory and disk have room, then run again: nothing is lost.",
                )
            if done.returncode:
                ending = child.describe_exit(done.returncode)
                return {"ok": False, "log": f"the compiler crashed with {ending}"}
            answer: dict[str, Any] = json.loads(done.stdout.splitlines()[-1])
            if answer["ok"]:
                write_atomically(cubin, output.read_bytes())
        write_atomically(cubin.with_suffix(".answer"), json.dumps(answer))
        return answer

    def _call(self, request: dict[str, Any], folder: Path) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [sys.executable, "-I", "-S", _SCRIPT],
            input=json.dumps({"library": str(self._installation.nvrtc), **request}),
            cwd=folder,
            env=child.environment() | {"CUDA_CACHE_DISABLE": "1"},
            capture_output=True,
            text=True,
            timeout=TIME_LIMIT,
            check=False,
        )


def _errors(log: str, variant: Variant) -> str:
    """The log from its first error on, cut to a length that a person reads."""
    lines = [line.rstrip()[:300] for line in log.splitlines() if line.strip()]
    first = next((i for i, line in enumerate(lines) if re.search(r"error|fatal", line)), 0)
    if lines and lines[first].startswith("__nv_name_map"):
        return f"{variant.source}: the entry '{variant.entry}' is not a __global__ function here"
    return "\n".join(lines[first : first + 12]) or "the compiler gave no machine code"
