"""A variant and an architecture -> a cubin, through NVRTC or nvcc and a cache keyed by content."""

import hashlib
import json
import re
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cached_property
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
from kernelwatch.toolchain.nvcc import GLUE, NoNvccError, Nvcc, find_nvcc

TIME_LIMIT = 600
_SCRIPT = Path(__file__).with_name("nvrtc_process.py")
_STANDARD_HEADERS = Path(__file__).with_name("include")
_PROBE = "__global__ void k() {}\nvoid probe(cudaStream_t stream) { k<<<1, 1, 0, stream>>>(); }\n"
_INTERRUPTIONS = (-signal.SIGKILL, -signal.SIGTERM, -signal.SIGINT, -signal.SIGHUP)


@dataclass(frozen=True)
class Binary:
    path: Path
    symbol: str | None  # the entry's mangled name
    report: str
    built_in: str = ""  # the tree that its line table names; the cache serves every checkout
    library: Path | None = None  # with a launcher; its object file is beside it, as .o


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
        self._headers = cache / "headers"
        self._libraries = HeaderLibraries(self._headers, wheels)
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
        self._nvrtc_versions = dict(self.versions)
        self._nvcc: Nvcc | NoNvccError
        try:
            self._nvcc = find_nvcc(int(found[1].partition(".")[0]))
            self.versions |= self._nvcc.versions
        except NoNvccError as error:
            self._nvcc = error

    @cached_property
    def why_no_launchers(self) -> str | None:
        """An nvcc that cannot build the least library, as with too new a g++, counts as none."""
        if isinstance(self._nvcc, NoNvccError):
            return str(self._nvcc)
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "probe.cu").write_text(_PROBE)
            job = self.prepare(Path(folder), Variant("probe.cu", None, launcher="probe"))
            binary = self.compile(job, f"sm_{self.architectures[-1]}", remember_failure=False)
        if isinstance(binary, Failure):
            return f"nvcc does not work here: {binary.message.splitlines()[0]}"
        return None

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
        ]
        # Line information leaves the machine code as it is, and gives diffs and crashes a place.
        options = ["--ptxas-options=-v"]
        for pattern, default in (
            ("--?std", "-std=c++17"),
            ("-lineinfo|--generate-line-info|-G$|--device-debug", "-lineinfo"),
        ):
            if not any(re.match(pattern, option) for option in variant.options):
                options.append(default)
        if variant.needs_nvcc:
            options += [
                f"--pre-include=./{variant.source}",
                *([f"-DKERNELWATCH_LAUNCHER={variant.launcher}"] if variant.launcher else []),
                f"-Xcompiler=-ffile-prefix-map={self._headers}=headers",
            ]
        else:
            folders += [*self._installation.include_dirs, _STANDARD_HEADERS]
            options.append("-default-device")
            if tuple(map(int, self.versions["nvrtc"].split("."))) >= (12, 9):
                options.append("--no-cache")  # a hit in the driver's cache has no ptxas report
        options += [*variant.options, *(f"-I{folder}" for folder in folders)]
        search = [tree / folder for folder in folders]
        includes = self._scanner.scan(tree, variant.source, search, variant.options)
        return Job(tree, variant, tuple(options), includes)

    def is_cached(self, job: Job, arch: str) -> bool:
        return self._cached(self._cubin(job, arch)) is not None

    def compile(self, job: Job, arch: str, remember_failure: bool = True) -> Binary | Failure:
        """Safe to call from many threads and processes."""
        cubin = self._cubin(job, arch)
        answer = self._cached(cubin) or self._compile(job, arch, cubin, remember_failure)
        if answer["ok"]:
            library = cubin.with_suffix(".so") if job.variant.launcher else None
            return Binary(cubin, answer["symbol"], answer["log"], answer["tree"], library)
        return Failure(kind="compile", message=_errors(answer["log"], job.variant))

    def _cubin(self, job: Job, arch: str) -> Path:
        variant = job.variant
        tools: object = self._nvrtc_versions
        if variant.needs_nvcc:
            tools = [self.versions, hashlib.sha256(GLUE.read_bytes()).hexdigest()]
        key = digest(tools, variant.source, variant.entry, job.options, job.includes.digest, arch)
        return self._binaries / key[:2] / f"{key}.cubin"

    @staticmethod
    def _cached(cubin: Path) -> dict[str, Any] | None:
        try:
            answer: dict[str, Any] = json.loads(cubin.with_suffix(".answer").read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        whole = all(
            cubin.with_suffix(suffix).exists() for suffix in answer.get("files", [".cubin"])
        )
        return answer if "tree" in answer and (whole or not answer["ok"]) else None

    def _compile(self, job: Job, arch: str, cubin: Path, remember_failure: bool) -> dict[str, Any]:
        with tempfile.TemporaryDirectory() as folder:
            scratch = Path(folder)
            try:
                by = self._by_nvcc if job.variant.needs_nvcc else self._by_nvrtc
                answer = by(job, arch, scratch) | {"tree": str(job.tree.resolve())}
            except subprocess.TimeoutExpired:
                return {"ok": False, "log": f"the compiler did not finish in {TIME_LIMIT} s"}
            if answer["ok"]:
                answer["files"] = [made.suffix for made in scratch.glob("kernel.*")]
                for suffix in answer["files"]:
                    made = scratch / f"kernel{suffix}"
                    write_atomically(cubin.with_suffix(suffix), made.read_bytes())
        if answer["ok"] or (remember_failure and answer.get("lasting", True)):
            write_atomically(cubin.with_suffix(".answer"), json.dumps(answer))
        return answer

    def _by_nvcc(self, job: Job, arch: str, scratch: Path) -> dict[str, Any]:
        if isinstance(self._nvcc, NoNvccError):
            return {"ok": False, "log": str(self._nvcc), "lasting": False}
        linked = bool(job.variant.launcher)
        ok, log = self._nvcc.build(job.tree, arch, job.options, linked, scratch, TIME_LIMIT)
        # A system header or library that is missing today may be installed tomorrow.
        lasting = not re.search(r"No such file|cannot find|undefined reference", log)
        log = log.replace(f'"{GLUE}"', f'"{job.variant.source}"').replace(f"{GLUE.parent}/", "")
        return {"ok": ok, "log": log, "symbol": None, "lasting": lasting}

    def _by_nvrtc(self, job: Job, arch: str, scratch: Path) -> dict[str, Any]:
        request = {
            "source": job.variant.source,
            "entry": job.variant.entry,
            "options": [f"-arch={arch}", *job.options],
            "output": str(scratch / "kernel.cubin"),
        }
        done = self._call(request, job.tree)
        ending = child.describe_exit(done.returncode)
        if done.returncode > 0 or done.returncode in _INTERRUPTIONS:
            raise MachineError(
                f"Compiling {job.variant.source} ended with {ending}. {done.stderr.strip()[-300:]}",
                "Check that memory and disk have room, then run again: nothing is lost.",
            )
        if done.returncode:
            return {"ok": False, "log": f"the compiler crashed with {ending}", "lasting": False}
        answer: dict[str, Any] = json.loads(done.stdout.splitlines()[-1])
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
    lines = [
        re.sub(r"^(\./)+", "", line).rstrip()[:300] for line in log.splitlines() if line.strip()
    ]
    first = next((i for i, line in enumerate(lines) if re.search(r"error|fatal", line)), 0)
    if lines and lines[first].startswith("__nv_name_map"):
        return f"{variant.source}: the entry '{variant.entry}' is not a __global__ function here"
    if lines and lines[first].startswith(GLUE.name):
        wrong = re.search(r'static assertion failed with "(.*)"', lines[first])
        why = wrong[1] if wrong else "the launcher must be one host function, with no overloads"
        if "global scope has no" in lines[first]:
            why = "there is no such function at global scope"
        return f"{variant.source}: '{variant.launcher}': {why}"
    return "\n".join(lines[first : first + 12]) or "the compiler gave no machine code"
