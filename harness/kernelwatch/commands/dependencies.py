"""Finds the packages and libraries that a command ran, and any code that is not its commit's."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from importlib.metadata import PathDistribution
from pathlib import Path
from urllib.parse import unquote

from kernelwatch.base.grouping import grouped

_SITE = re.compile(r"(.*/(?:site|dist)-packages)/(.+)")
# libcublas.so.13.1.0.3
_LIBRARY = re.compile(r"lib(.+?)\.so\.([\d.]+)")
_OURS = str(Path(__file__).parent.parent)


@dataclass
class Dependencies:
    versions: dict[str, str] = field(default_factory=dict)
    stamps: dict[str, str] = field(default_factory=dict)  # they change when a file is replaced
    # Files of the project that come from the working tree or an installation, not from the commit.
    foreign: list[str] = field(default_factory=list)


def stamp_of(file: str) -> str:
    try:
        status = Path(file).stat()
    except OSError:
        return ""
    return f"{status.st_size}-{status.st_mtime_ns}"


def find_dependencies(
    files: Iterable[str], tree: Path, other_trees: re.Pattern[str]
) -> Dependencies:
    """Sort the files that a command loaded. `tree` is its copy, inside its workspace."""
    found = Dependencies()
    absolute = (os.path.realpath(tree / file) for file in files if file)
    outside = sorted(f for f in absolute if not f.startswith((f"{tree.parent}/", _OURS)))
    in_sites = grouped(filter(None, map(_SITE.fullmatch, outside)), lambda match: match[1])
    for site, matches in in_sites.items():
        for package, file in _packages(Path(site), {match[2] for match in matches}):
            metadata = package.metadata  # each use parses the file again, README and all
            name = metadata["Name"]
            if _is_installed_from(package, tree, other_trees) or _is_declared_in(tree, name):
                found.foreign += [] if "editable" in file else [f"{site}/{file}"]
            elif name != "kernelwatch":
                found.versions[name] = metadata["Version"]
                found.stamps[f"{site}/{file}"] = stamp_of(f"{site}/{file}")
    for file in (file for file in outside if not _SITE.fullmatch(file)):
        if other_trees.match(file) and not is_in_environment(Path(file)):
            found.foreign.append(file)
        elif library := _LIBRARY.fullmatch(Path(file).name):
            found.versions[library[1]], found.stamps[file] = library[2], stamp_of(file)
    return found


def is_in_environment(path: Path) -> bool:
    """Tell whether a path is in a virtual or conda environment, which may lie inside a tree."""
    marks = (folder / mark for folder in path.parents for mark in ("pyvenv.cfg", "conda-meta"))
    return any(map(os.path.exists, marks))


def _packages(site: Path, files: set[str]) -> Iterator[tuple[PathDistribution, str]]:
    """Yield each package that installed one of the files, with that file."""
    for record in sorted(site.glob("*.dist-info/RECORD")):
        listed = (line.partition(",")[0] for line in record.read_text(errors="replace").split("\n"))
        if own := sorted(files.intersection(listed), key=lambda file: ("editable" in file, file)):
            yield PathDistribution(record.parent), own[0]


def _is_installed_from(package: PathDistribution, tree: Path, other_trees: re.Pattern[str]) -> bool:
    url = json.loads(package.read_text("direct_url.json") or "{}").get("url", "")
    if not url.startswith("file://") or url.endswith(".whl"):
        return False
    source = os.path.realpath(unquote(url.removeprefix("file://")))
    return bool(other_trees.match(source)) or Path(source).is_relative_to(tree)


def _is_declared_in(tree: Path, package: str) -> bool:
    """Tell whether the project has a package's name, which makes that package a release of it."""
    name = re.sub(r"[-_.]+", "[-_.]+", package)
    declares_it = rf"""(?im)^\s*(setup\()?name\s*=\s*["']?{name}["']?\s*(,|$)"""
    projects = (tree / file for file in ("pyproject.toml", "setup.py", "setup.cfg"))
    texts = (project.read_text(errors="replace") for project in projects if project.is_file())
    return any(re.search(declares_it, text) for text in texts)
