"""The submodules that a tree should have, and has as empty folders."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

FETCH = "run `git submodule update --init --recursive`, and fetch all of its history"
# 	path = third_party/cutlass
_PATH = re.compile(r'^\s*path\s*=\s*"?(.+?)"?\s*$', re.MULTILINE)


def absent_in(tree: Path) -> list[str]:
    listing = tree / ".gitmodules"
    found: list[str] = []
    for path in _PATH.findall(os.fsdecode(listing.read_bytes())) if listing.is_file() else ():
        folder = tree / path
        if folder.is_dir() and tree.resolve() in folder.resolve().parents:
            inner = [f"{path}/{each}" for each in absent_in(folder)]
            found += inner if any(folder.iterdir()) else [path]
    return found


def absent_around(tree: Path, paths: Iterable[str]) -> str | None:
    """An absent submodule that one of the paths leads into."""
    if not (absent := absent_in(tree)):
        return None
    wanted = [f"{path}/" for path in paths]
    return next((a for a in absent if any(path.startswith(f"{a}/") for path in wanted)), None)
