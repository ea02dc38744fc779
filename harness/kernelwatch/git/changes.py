"""The files that differ between two trees."""

from collections.abc import Collection, Iterable
from pathlib import PurePosixPath
from posixpath import normpath

_LINK, _SUBMODULE = "120000", "160000"  # git's modes


class Changes:
    def __init__(self, listing: str | None) -> None:
        """`listing` is from `git diff-tree -r --raw -z`. If that failed, everything differs."""
        # :100644 100644 bcd1234 0123456 M\0kernels/copy/copy.cu\0
        fields = (listing or "").split("\0")[:-1]
        rows = zip(fields[::2], fields[1::2], strict=True)
        self._rows = {PurePosixPath(path): row.lstrip(":").split() for row, path in rows}
        self._touches_all = listing is None or any(_LINK in row[:2] for row in self._rows.values())

    def touch(self, paths: Iterable[str], but_for_edits_of: Collection[str] = ()) -> bool:
        """Return whether any of these files or folders differs. No paths stand for all.

        Any path may lead through a symbolic link, so a change to a link counts for all paths.
        An edit of a file with a suffix in `but_for_edits_of` counts only if `paths` names the file.
        """
        if self._touches_all:
            return True
        wanted = {PurePosixPath(normpath(path)) for path in paths} or {PurePosixPath()}
        for path, row in self._rows.items():
            if row[-1] == "M" and path.suffix[1:] in but_for_edits_of and path not in wanted:
                continue
            if not wanted.isdisjoint((path, *path.parents)):
                return True
            if _SUBMODULE in row[:2] and any(path in each.parents for each in wanted):
                return True
        return False
