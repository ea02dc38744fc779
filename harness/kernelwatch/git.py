"""Reading a repository. Nothing here changes the user's working tree, index or branches."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from kernelwatch.errors import InputError, MachineError
from kernelwatch.records import Commit

# Set inside git hooks, where they would aim every command at the hook's repository and index.
_INHERITED = {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"}


def _call(folder: Path, *args: str, **variables: str) -> subprocess.CompletedProcess[str]:
    environment = {name: value for name, value in os.environ.items() if name not in _INHERITED}
    try:
        return subprocess.run(
            ["git", *args],
            cwd=folder,
            env=environment | {"GIT_OPTIONAL_LOCKS": "0"} | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
    except FileNotFoundError:
        raise MachineError("git was not found.", "Install git and put it on PATH.") from None


def git(folder: Path, *args: str, **variables: str) -> str:
    done = _call(folder, *args, **variables)
    if done.returncode:
        raise MachineError(
            f"git failed in {folder}: {done.stderr.strip()}",
            "Check the repository with `git fsck`, and that the disk has room.",
        )
    return done.stdout


class Repository:
    def __init__(self, inside: Path) -> None:
        found = _call(inside, "rev-parse", "--show-toplevel", "--absolute-git-dir")
        if found.returncode:
            raise InputError(
                f"{inside} is not in a usable git repository: {found.stderr.strip()}",
                "Change to the repository that holds the kernels, or make one with `git init`.",
            )
        self.root, self._git_dir = map(Path, found.stdout.splitlines())

    def require_full_history(self) -> None:
        if git(self.root, "rev-parse", "--is-shallow-repository").strip() == "true":
            raise InputError(
                f"{self.root} is a shallow clone, so earlier commits would be missed silently.",
                "Run `git fetch --unshallow`. With actions/checkout, set `fetch-depth: 0`.",
            )

    def resolve(self, revision: str) -> str:
        name = f"{revision}^{{commit}}"
        found = _call(self.root, "rev-parse", "--verify", "--quiet", "--end-of-options", name)
        if found.returncode == 0 and found.stdout.strip().isalnum():
            return found.stdout.strip()
        if revision == "HEAD":
            raise InputError(
                f"{self.root} has no commits, and only commits are measured.",
                "Commit your kernels, then run this again.",
            )
        raise InputError(
            f"The revision '{revision}' is unknown in {self.root}.",
            "Pick one from `git log --oneline`, or `git fetch` it first.",
        )

    def history(self, newest: str, limit: int = -1) -> list[Commit]:
        """The first-parent line that ends at `newest`, oldest first."""
        listing = git(
            self.root,
            "rev-list",
            "--first-parent",
            "--encoding=UTF-8",
            f"--max-count={limit}",
            "--format=%x00%H%x00%P%x00%at%x00%an%x00%s%x00",
            self.resolve(newest),
            "--",
        )
        fields = listing.split("\0")
        commits = []
        for at in range(1, len(fields), 6):
            full, parents, date, author, subject = fields[at : at + 5]
            parent = parents.partition(" ")[0] or None
            commits.append(
                Commit(
                    hash=full, parent=parent, date=int(date or 0), author=author, subject=subject
                )
            )
        return commits[::-1]

    def commit(self, revision: str) -> Commit:
        return self.history(revision, limit=1)[0]

    def between(self, older: str, newer: str) -> set[str]:
        span = f"{self.resolve(older)}..{self.resolve(newer)}"
        return set(git(self.root, "rev-list", "--first-parent", span, "--").split())

    def fork_point(self, commit: str) -> str:
        """Its newest ancestor that HEAD has too; empty if there is none."""
        return _call(self.root, "merge-base", "--end-of-options", commit, "HEAD").stdout.strip()

    def is_abandoned(self, commit: str) -> bool:
        """No branch or tag has it, as after an amend."""
        refs = ["refs/heads", "refs/tags", "refs/remotes"]
        return not _call(self.root, "for-each-ref", f"--contains={commit}", *refs).stdout

    def differs(self, one: str, other: str, paths: Iterable[str]) -> bool:
        args = ["--literal-pathspecs", "diff-tree", "--quiet", "-r", one, other, "--", *paths]
        return _call(self.root, *args).returncode != 0

    def read(self, commit: str, path: str) -> str:
        """The text of a file at a commit; empty if there is none."""
        return _call(self.root, "cat-file", "blob", f"{commit}:{path}").stdout

    def has_uncommitted(self, path: str) -> bool:
        return bool(git(self.root, "status", "--porcelain", "--untracked-files=normal", "--", path))

    def commit_working_tree(self) -> str:
        """A commit on no branch, with every file that git does not ignore, as it is now."""
        head = self.resolve("HEAD")
        who = {"NAME": "kernelwatch", "EMAIL": "compare@kernelwatch.invalid"}
        variables = {
            f"GIT_{role}_{k}": v for role in ("AUTHOR", "COMMITTER") for k, v in who.items()
        }
        with tempfile.TemporaryDirectory() as scratch:
            variables["GIT_INDEX_FILE"] = f"{scratch}/index"
            if (self._git_dir / "index").exists():  # so that unchanged files are not read
                shutil.copy2(self._git_dir / "index", variables["GIT_INDEX_FILE"])
            private = ["-c", "core.splitIndex=false", "-c", f"core.hooksPath={os.devnull}"]
            git(self.root, *private, "add", "--all", **variables)
            tree = git(self.root, *private, "write-tree", **variables).strip()
        made = ["commit-tree", "--no-gpg-sign", "-p", head, "-m", "Working tree", tree]
        return git(self.root, *made, **variables).strip()

    def export(self, commit: str, folder: Path) -> Path:
        """Make `folder`/tree hold exactly the commit's files. The caller owns `folder` alone.

        A private index makes this as cheap as the difference from the last export. Unlike
        `git archive`, it keeps the files marked `export-ignore`.
        """
        tree, index = folder / "tree", folder / "index"
        tree.mkdir(parents=True, exist_ok=True)
        index.with_suffix(".lock").unlink(missing_ok=True)  # left by a kill
        private = [f"--git-dir={self._git_dir}", f"--work-tree={tree}"]
        for setting in ("sparseCheckout", "splitIndex", "fsmonitor", "autocrlf", "ignoreStat"):
            private += ["-c", f"core.{setting}=false"]
        private += ["-c", f"core.hooksPath={os.devnull}"]
        update = ["read-tree", "--reset", "-u", "--no-recurse-submodules", commit]
        if _call(tree, *private, *update, GIT_INDEX_FILE=str(index)).returncode:
            index.unlink(missing_ok=True)  # damaged, or it names objects that are gone
            git(tree, *private, *update, GIT_INDEX_FILE=str(index))
        git(tree, *private, "clean", "-ffdxq", GIT_INDEX_FILE=str(index))
        return tree.resolve()
