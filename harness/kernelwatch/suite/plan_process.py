"""The child process that turns one family's workload into plain data."""

import ast
import hashlib
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from kernelwatch.base.child import Message, connect
from kernelwatch.base.machine_faults import exit_if_machine_fault
from kernelwatch.frameworks.adapter import Adapter
from kernelwatch.suite.buffers import Buffer, whole_numbers
from kernelwatch.suite.calls import adapt_without_gpu, dry_run
from kernelwatch.suite.launch import Launch, by_kernel, three_dimensions
from kernelwatch.suite.layout import MANIFESTS, SOURCE_SUFFIXES
from kernelwatch.suite.workload import Workload, error_with_line

# After one of these audit events, another program or C code may have read any file.
_READS_UNSEEN = {"subprocess.Popen", "os.system", "os.posix_spawn", "os.fork", "ctypes.dlopen"}


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _normalised_ast(node: object) -> object:
    """Strip a syntax tree of docstrings and layout. Unlike ast.dump, every Python agrees on it."""
    if isinstance(node, list):
        return [_normalised_ast(item) for item in node if not _is_docstring(item)]
    if isinstance(node, ast.AST):
        fields = ((name, _normalised_ast(value)) for name, value in ast.iter_fields(node))
        return type(node).__name__, [pair for pair in fields if pair[1] not in (None, [])]
    return node


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _content_hash(file: Path) -> str:
    data = file.read_bytes()
    if file.suffix == ".py":
        try:
            return _hash(repr(_normalised_ast(ast.parse(data))).encode())
        except (SyntaxError, ValueError):
            pass
    return _hash(data)


def _possible_data_files(family: Path) -> list[Path]:
    """List the files that the reference may read. It does not run here, so it cannot be traced."""
    skipped = {".md", ".rst", ".pyc", *(f".{suffix}" for suffix in SOURCE_SUFFIXES)}
    files = (path for path in family.rglob("[!.]*") if path.name not in MANIFESTS)
    return [path for path in files if path.suffix not in skipped]


def _argument(position: int, argument: Buffer | np.generic) -> list[object]:
    if not isinstance(argument, Buffer):
        return [argument.dtype.name, argument.tobytes().hex()]
    data = None if argument.init is None else _hash(argument.initial(position).tobytes())
    kind = [argument.is_input, argument.is_output]
    return [kind, argument.shape, argument.dtype.name, argument.offset, data]


def _as_passed(position: int, argument: Buffer | np.generic) -> str:
    """Return an argument's bytes in hexadecimal. A buffer's address is made up, but as aligned."""
    if not isinstance(argument, Buffer):
        return argument.tobytes().hex()
    address = (position + 1 << 40) + argument.offset * argument.dtype.itemsize
    return address.to_bytes(8, "little").hex()


def _geometry(launch: Launch) -> Message:
    if launch.call:
        raise TypeError("call= needs `framework` in the manifest, in place of `source`")
    if launch.grid is None or launch.block is None:
        raise TypeError("Launch() needs grid= and block=, unless the manifest names a launcher")
    if isinstance(launch.block, Mapping) or isinstance(launch.dynamic_smem, Mapping):
        raise TypeError("block= and dynamic_smem= go by kernel name only with a launcher")
    return {
        "grid": three_dimensions("grid", launch.grid),
        "block": three_dimensions("block", launch.block),
        "dynamic_shared_bytes": int(launch.dynamic_smem),
        "cluster": None if launch.cluster is None else three_dimensions("cluster", launch.cluster),
    }


def _declared(launch: Launch) -> Message:
    blocks = by_kernel(launch.block)
    return {
        "blocks": {name: whole_numbers("block", blocks[name]) for name in blocks},
        "shared": {k: int(v) for k, v in by_kernel(launch.dynamic_smem).items()},
    }


def _describe(launch: Launch, has_launcher: bool) -> Message:
    method = [bool(launch.warm_l2), *(["sustained"] if launch.sustained else [])]
    return {
        "geometry": None if has_launcher else _geometry(launch),
        "declared": _declared(launch),
        "bytes": launch.bytes and float(launch.bytes),
        "flops": launch.flops and float(launch.flops),
        "inputs": [*method, *map(_argument, range(len(launch.args)), launch.args)],
        "arguments": []
        if has_launcher
        else list(map(_as_passed, range(len(launch.args)), launch.args)),
        "widths": [8 if isinstance(arg, Buffer) else arg.itemsize for arg in launch.args],
    }


def _sources(adapter: Adapter, tree: Path) -> list[tuple[str, list[str]]]:
    """Return the C++ that the framework compiles, with options made relative to the tree.

    Python never opens the headers of that code, so the parent process scans for them.
    """
    root, distinct = str(tree), dict.fromkeys(adapter.sources)
    return [(code, [flag.replace(root, ".") for flag in flags]) for code, flags in distinct]


def _inside(tree: Path, paths: Iterable[str]) -> set[Path]:
    """Return the paths in the tree, except those of a virtual environment that lies in it."""
    prefix = Path(sys.prefix)
    kept = {path for path in map(Path, paths) if path.is_relative_to(tree)}
    return kept if tree.is_relative_to(prefix) else {p for p in kept if prefix not in p.parents}


def main() -> None:
    receive, send = connect()
    request = receive()
    os.chdir(request["tree"])
    tree = Path.cwd()
    touched, unseen = set[Path](), set[str]()

    def record_access(event: str, args: tuple[Any, ...]) -> None:
        if event in ("open", "os.listdir", "os.scandir") and not isinstance(args[0], int):
            path = Path(os.fsdecode(args[0] or ".")).absolute()
            if "__pycache__" not in path.parts:
                touched.add(path)
        elif event in _READS_UNSEEN:
            unseen.add(event)

    sys.addaudithook(record_access)
    python = request.get("python")
    try:
        adapter = adapt_without_gpu(python) if python else None
        workload = Workload(request["workload"])
    except BaseException as error:
        exit_if_machine_fault(error)
        opened = _inside(tree, map(os.path.realpath, tuple(touched)))
        reads = sorted(str(path.relative_to(tree)) for path in opened if path.is_file())
        send({"failure": error_with_line(error, request["workload"], tree), "reads": reads})
        return
    cases = {}
    for case, arguments in request["cases"].items():
        try:
            launch = workload.launch(arguments)
            cases[case] = _describe(launch, request["launcher"] or bool(adapter))
            if adapter:
                dry_run(adapter, launch)
        except BaseException as error:
            exit_if_machine_fault(error)
            cases[case] = {"failure": error_with_line(error, request["workload"], tree)}
    beside = _possible_data_files((tree / request["workload"]).parent)
    if python:  # otherwise every file of the repository would count
        touched.difference_update(tree / folder for folder in python["imports"])
    paths = (*beside, *touched)
    inside = hashed = _inside(tree, map(os.path.realpath, paths))
    if python:
        # C++ reaches the fingerprint as machine code. A bundle needs links under their own names.
        hashed = {path for path in inside if path.suffix[1:] not in SOURCE_SUFFIXES}
        inside = inside | _inside(tree, map(os.path.normpath, paths))
    reads = sorted(str(path.relative_to(tree)) for path in inside)
    contents = sorted(_content_hash(path) for path in hashed if path.is_file())
    sources = _sources(adapter, tree) if adapter else []
    answer = {"cases": cases, "reads": reads, "contents": contents, "sources": sources}
    send(answer | {"reads_are_complete": not (unseen or python)})


if __name__ == "__main__":
    main()
