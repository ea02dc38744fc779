"""Trees that no commit has: with submodules filled in, or with files from another commit.

Their objects are written to a temporary folder, which git finds through `Trees.env`.
"""

import json
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from kernelwatch.git.process import call, git, output_of

Entries = dict[str, str]  # "mode type hash", by path


class Filled(NamedTuple):
    tree: str
    is_complete: bool  # whether this clone has the commit of every submodule


class Trees:
    def __init__(self, root: Path) -> None:
        self._root = root
        self.temporary: list[Path] = []  # the object folders of `Repository.working_tree`
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        self._filled: dict[str, Filled] = {}

    @property
    def env(self) -> dict[str, str]:
        """The environment variables with which git finds the objects of these trees."""
        env, folders = {}, self.temporary
        if self._scratch:
            env["GIT_OBJECT_DIRECTORY"] = self._scratch.name
            folders = self.permanent + folders
        if folders:
            quoted = (json.dumps(str(folder), ensure_ascii=False) for folder in folders)
            env["GIT_ALTERNATE_OBJECT_DIRECTORIES"] = ":".join(quoted)
        return env

    @cached_property
    def permanent(self) -> list[Path]:
        """The object folders of the repository, and of every submodule that it has ever had."""
        locate = ["rev-parse", "--path-format=absolute", "--git-path", "objects"]
        listing = git(self._root, *locate, "--git-dir", "--git-common-dir")
        objects, *git_dirs = map(Path, listing.splitlines())
        foreach = ["submodule", "--quiet", "foreach", "--recursive", "git " + " ".join(locate)]
        checked_out = map(Path, call(self._root, *foreach).stdout.splitlines())
        kept = (folder for git_dir in git_dirs for folder in _objects_under(git_dir / "modules"))
        return list(dict.fromkeys([objects, *kept, *checked_out]))

    def filled(self, name: str) -> Filled:
        """Return the tree of `name` with each submodule's files in place of its link.

        Without submodules, that is `name` itself. A submodule that this clone lacks stays empty.
        """
        if name not in self._filled or not is_hash(name):  # a ref can move
            self._filled[name] = self._fill(name)
        return self._filled[name]

    def _fill(self, name: str) -> Filled:
        if not self.has(f"{name}:.gitmodules"):
            return Filled(name, True)
        folders = self.entries(name, "-r", "-d")
        links = {path: row.split()[2] for path, row in folders.items() if row.startswith("160000")}
        self._open_scratch()
        inner = {path: self.filled(link) for path, link in links.items() if self.has(link)}
        trees = {path: f"040000 tree {self._tree(module.tree)}" for path, module in inner.items()}
        is_complete = len(inner) == len(links) and all(m.is_complete for m in inner.values())
        return Filled(self.grafted(name, trees) if trees else name, is_complete)

    def entries(self, name: str, *options: str, paths: Iterable[str] = ()) -> Entries:
        listing = self._git("--literal-pathspecs", "ls-tree", "-z", *options, name, "--", *paths)
        rows = (row.partition("\t") for row in listing.split("\0") if row)
        return {path: entry for entry, _, path in rows}

    def grafted(self, name: str | None, entries: Mapping[str, str]) -> str:
        """Return the tree of `name`, with `entries` replacing whatever it has at their paths."""
        self._open_scratch()
        top = self.entries(name) if name else {}
        by_folder: dict[str, Entries] = defaultdict(dict)
        for path, entry in entries.items():
            folder, _, rest = path.partition("/")
            if rest:
                by_folder[folder][rest] = entry
            else:
                top[folder] = entry
        for folder, inner in by_folder.items():
            _, kind, old = top.get(folder, "- - -").split()
            top[folder] = f"040000 tree {self.grafted(old if kind == 'tree' else None, inner)}"
        listing = "".join(f"{entry}\t{path}\0" for path, entry in top.items())
        return self._git("mktree", "-z", "--missing", stdin=listing).strip()

    def _open_scratch(self) -> None:
        self._scratch = self._scratch or tempfile.TemporaryDirectory(prefix="kernelwatch-objects-")

    def has(self, name: str) -> bool:
        """Return whether an object exists. A partial clone may fetch a file, but not a commit."""
        env = self.env | {"GIT_NO_LAZY_FETCH": "0" if ":" in name else "1"}
        return call(self._root, "cat-file", "-e", name, env=env).returncode == 0

    def _tree(self, name: str) -> str:
        return self._git("rev-parse", f"{name}^{{tree}}").strip()

    def _git(self, *args: str, stdin: str = "") -> str:
        """Run git, keeping every byte of the file names that go in and come out."""
        return output_of(call(self._root, *args, env=self.env, stdin=stdin, raw=True), self._root)


def is_hash(name: str) -> bool:
    return bool(re.fullmatch("[0-9a-f]{40,}", name))


def _objects_under(folder: Path) -> Iterable[Path]:
    """Yield the object folders in .git/modules. Submodules nest, and a name may have slashes."""
    if (folder / "HEAD").is_file() and (folder / "objects").is_dir():
        yield folder / "objects"
        folder /= "modules"
    for inner in sorted(folder.glob("*/")):
        yield from _objects_under(inner)
