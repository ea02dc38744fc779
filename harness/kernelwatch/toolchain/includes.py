"""The files that a source can include, found without compiling it.

NVRTC has no dependency output. So this follows every #include, whatever #if it is under. It may
name too many files, which costs a compilation, but never too few, which would serve a stale one.
"""

import hashlib
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

# #include <cute/tensor.hpp>        __has_include("tuning.h")
_NAMED = re.compile(rb'include(?:_next)?(?:\s|\(|/\*.*?\*/)*(?:<([^>\n\0]+)>|"([^"\n\0]+)")')
# #include TILE_HEADER
_COMPUTED = re.compile(rb"\n[ \t]*#[ \t]*include[ \t]+[A-Za-z_]")
# "tiles/wide.cuh" or <tiles/wide.cuh>, wherever it stands
_PATH_LIKE = re.compile(rb'["<]([^"<>\s\0]+\.\w+)[">]')


class _File(NamedTuple):
    digest: str
    names: tuple[str, ...]
    paths_mentioned: tuple[str, ...]
    computes_an_include: bool


_Own = dict[str, tuple[_File | None, str | None]]  # a path in the tree -> its file, and real path


class Includes(NamedTuple):
    digest: str  # of every file's content
    in_tree: frozenset[str]  # every path of the tree that was looked at, present or not


class Scanner:
    """Remembers files outside the tree, which hold still during a run. The tree's may change."""

    def __init__(self) -> None:
        self._outside: dict[str, _File | None] = {}
        self._scans: dict[object, tuple[Includes, _Own]] = {}

    def scan(
        self, tree: Path, source: str, folders: Sequence[Path], options: Sequence[str]
    ) -> Includes:
        """Variants and commits share a scan while the tree's part in it is the same."""
        named = frozenset(n for each in options for n in _PATH_LIKE.findall(os.fsencode(each)))
        key = (tree, source, tuple(folders), named)
        if (known := self._scans.get(key)) and known[1] == _own(known[1]):
            return known[0]
        found, own = self._scan(tree, source, folders, set(map(os.fsdecode, named)))
        if not any(file and file.computes_an_include for file, _ in own.values()):
            self._scans[key] = found, own  # else a new file would count too
        return found

    def _scan(
        self, tree: Path, source: str, folders: Sequence[Path], mentioned: set[str]
    ) -> tuple[Includes, _Own]:
        root = f"{tree}/".replace("//", "/")
        search = [os.path.normpath(folder) for folder in folders]
        seen: dict[str, _File | None] = {}
        searched: set[str] = set()
        waiting = [os.path.normpath(tree / source)]

        def look_for(name: str, beside: str) -> None:
            places = [beside] if name in searched else [beside, *search]
            searched.add(name)
            waiting.extend(os.path.normpath(os.path.join(place, name)) for place in places)  # noqa: PTH118

        computing: set[str] = set()
        while waiting:
            path = waiting.pop()
            if path not in seen:
                own = path.startswith(root)
                file = seen[path] = _read(path) if own else self._remembered(path)
                folder = path.rpartition("/")[0]
                for name in file.names if file else ():
                    look_for(name, folder)
                if file and own:
                    mentioned.update(file.paths_mentioned)
                if file and file.computes_an_include and folder not in computing:
                    computing.add(folder)
                    if own:  # the name may be pasted together from macros, so any file may be it
                        near = [folder, *(each for each in search if f"{each}/".startswith(root))]
                        waiting.extend(str(p) for each in near for p in _everything_under(each))
            if not waiting and computing:
                while mentioned:
                    name = mentioned.pop()
                    for folder in computing:
                        look_for(name, folder)
        found = sorted(
            (path.removeprefix(root), file.digest) for path, file in seen.items() if file
        )
        inside = {path for path in seen if path.startswith(root)}
        ours = _own(inside)
        inside |= {real for _, real in ours.values() if real}
        includes = Includes(
            hashlib.sha256(repr(found).encode()).hexdigest(),
            frozenset(path.removeprefix(root) for path in inside if path.startswith(root)),
        )
        return includes, ours

    def _remembered(self, path: str) -> _File | None:
        if path not in self._outside:
            self._outside[path] = _read(path, own=False)
        return self._outside[path]


def _own(paths: Iterable[str]) -> _Own:
    files = {path: _read(path) for path in paths}
    return {path: (file, file and os.path.realpath(path)) for path, file in files.items()}


def _everything_under(folder: str) -> list[Path]:
    """Hidden files and folders aside."""
    paths = Path(folder).rglob("*")
    return [p for p in paths if not any(n.startswith(".") for n in p.relative_to(folder).parts)]


def _read(path: str, own: bool = True) -> _File | None:
    if not os.path.isfile(path):  # noqa: PTH113 (thousands of calls a scan)
        return None
    data = Path(path).read_bytes()
    text = data.replace(b"\\\r\n", b"").replace(b"\\\n", b"")
    return _File(
        digest=hashlib.sha256(data).hexdigest(),
        names=tuple(os.fsdecode(angled or quoted) for angled, quoted in _NAMED.findall(text)),
        paths_mentioned=tuple(map(os.fsdecode, _PATH_LIKE.findall(text))) if own else (),
        computes_an_include=bool(_COMPUTED.search(b"\n" + text)),
    )
