"""The static metrics of one file, outside any family."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from kernelwatch import architectures
from kernelwatch.config import load_config
from kernelwatch.errors import InputError, KernelwatchError
from kernelwatch.git import Repository
from kernelwatch.pipeline.build import workers
from kernelwatch.project import cache_folder, wheel_folder
from kernelwatch.records import Failure
from kernelwatch.sass.cubin import is_cubin
from kernelwatch.sass.resources import Code, analyse, analyse_cached
from kernelwatch.suite.cases import Variant
from kernelwatch.toolchain import containers
from kernelwatch.toolchain.compiler import Compiler
from kernelwatch.toolchain.headers import BadPinError
from kernelwatch.toolchain.locate import find_installation

SOURCES = (".cu", ".cuh")


def inspect_file(
    file: Path,
    archs: Sequence[str],
    defines: Sequence[str],
    include_dirs: Sequence[Path],
    headers: Sequence[str],
) -> list[Code]:
    if not file.is_file():
        raise InputError(f"{file} is not a file.", "Check the path.")
    for folder in include_dirs:
        if not folder.is_dir():
            raise InputError(f"-I {folder} is not a folder.", "Check the path.")
    try:
        root = Repository(Path.cwd()).root
    except KernelwatchError:  # one file needs no repository
        root = Path.cwd()
    config = load_config(root)
    if file.suffix in SOURCES:
        wheels = wheel_folder(root, config)
        codes = _of_source(
            file, archs or config.architectures, defines, include_dirs, headers, wheels
        )
        mend = "Add a __global__ function, or instantiate its templates explicitly."
    elif defines or include_dirs or headers:
        raise InputError(f"{file} is compiled already.", "Leave out -D, -I and --headers.")
    else:
        codes = _of_compiled(file, archs, config.architectures)
        mend = "Give a .cu or .ptx file, or a cubin, object or library built with -arch=sm_XY."
    if not codes:
        raise InputError(f"No kernel was found in {file}.", mend)
    return sorted(codes, key=lambda code: (code.symbol, architectures.number(code.arch)))


def _of_source(
    file: Path,
    archs: Sequence[str],
    defines: Sequence[str],
    include_dirs: Sequence[Path],
    headers: Sequence[str],
    wheels: Path | None,
) -> list[Code]:
    compiler = Compiler(find_installation(None), cache_folder(), wheels)
    folder = file.resolve().parent
    variant = Variant(
        source=file.resolve().name,
        entry=None,
        options=tuple(f"-D{define}" for define in defines),
        include_dirs=tuple(os.path.relpath(each.resolve(), folder) for each in include_dirs),
        headers=tuple(headers),
    )
    try:
        job = compiler.prepare(folder, variant)
    except BadPinError as error:
        raise InputError(f"--headers: {error}.", "Check the name and the version.") from None

    def for_one(arch: str) -> list[Code]:
        binary = compiler.compile(job, arch)
        if isinstance(binary, Failure):
            raise InputError(
                f"{file} does not compile for {arch}:\n{binary.message}",
                "Correct it, or give what it needs with -D, -I or --headers. NVRTC takes device "
                "code only: build a file with host code by `nvcc -c`, and inspect the object.",
            )
        return analyse_cached(binary)

    with workers() as pool:
        return [code for codes in pool.map(for_one, archs) for code in codes]


def _of_compiled(file: Path, asked: Sequence[str], default: Sequence[str]) -> list[Code]:
    """PTX is assembled for the architectures asked; a binary is read for those that it has."""
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        try:
            if file.suffix == ".ptx":
                return _assembled(file, asked or _suited(file, default), scratch)
            with file.open("rb") as stream:
                cubins = [file] if is_cubin(stream.read(20)) else containers.extract(file, scratch)
            with workers() as pool:
                codes = [code for each in pool.map(analyse, cubins) for code in each]
        except ValueError as error:
            raise InputError(f"{file} cannot be read: {error}.", "Build it again.") from None
    chosen = [c for c in codes if not asked or c.arch in asked or c.arch.rstrip("af") in asked]
    if codes and not chosen:
        held = ", ".join(architectures.in_order(code.arch for code in codes))
        raise InputError(f"{file} holds code for {held} only.", "Choose among them with --arch.")
    return chosen


def _suited(ptx: Path, default: Sequence[str]) -> Sequence[str]:
    target = containers.ptx_target(ptx)
    if target is None:
        return default
    newer = [a for a in default if architectures.number(a) >= architectures.number(target)]
    return newer if newer and target[-1].isdigit() else [target]


def _assembled(ptx: Path, archs: Sequence[str], scratch: Path) -> list[Code]:
    cubin = scratch / "assembled.cubin"
    return [
        code for arch in archs for code in analyse(cubin, containers.assemble(ptx, arch, cubin))
    ]
