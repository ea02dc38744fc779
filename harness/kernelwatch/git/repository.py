"""Reading a repository. A commit's files include those of its submodules."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from kernelwatch.base.atomic import write_atomically
from kernelwatch.base.errors import InputError
from kernelwatch.git import lfs
from kernelwatch.git.changes import Changes
from kernelwatch.git.process import NO_HOOKS, call, git, output_of
from kernelwatch.git.trees import Trees, is_hash
from kernelwatch.records import Commit


class Repository:
    def __init__(self, inside: Path) -> None:
        done = call(inside, "rev-parse", "--show-toplevel", "--absolute-git-dir")
        if done.returncode:
            raise InputError(
                f"{inside} is not in a usable git repository: {done.stderr.strip()}",
                "Change to the repository that holds the kernels, or make one with `git init`.",
            )
        self.root, self._git_dir = map(Path, done.stdout.splitlines())
        self.trees = Trees(self.root)
        self.lfs = lfs.LfsContent(self.root, self.trees)
        self._changes: dict[tuple[str, str], Changes] = {}

    def _call(self, *args: str) -> subprocess.CompletedProcess[str]:
        return call(self.root, *args, env=self.trees.env)

    def _git(self, *args: str, **env: str) -> str:
        return git(self.root, *args, **self.trees.env | env)

    def require_full_history(self) -> None:
        if self._git("rev-parse", "--is-shallow-repository").strip() == "true":
            raise InputError(
                f"{self.root} is a shallow clone, so earlier commits would be missed silently.",
                "Run `git fetch --unshallow`. With actions/checkout, set `fetch-depth: 0`.",
            )

    def resolve(self, revision: str) -> str:
        name = f"{revision}^{{commit}}"
        done = self._call("rev-parse", "--verify", "--quiet", "--end-of-options", name)
        if done.returncode == 0 and done.stdout.strip().isalnum():
            return done.stdout.strip()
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
        """Return the mainline (the first-parent history) that ends at `newest`, oldest first."""
        walk = ["--first-parent", f"--max-count={limit}", self.resolve(newest), "--"]
        layout = ["--encoding=UTF-8", "--format=%x00%H%x00%P%x00%at%x00%an%x00%s%x00"]
        fields = self._git("rev-list", *layout, *walk).split("\0")
        commits = []
        for at in range(1, len(fields), 6):
            sha, parents, timestamp, author, subject = fields[at : at + 5]
            parent, date = parents.partition(" ")[0] or None, int(timestamp or 0)
            commit = Commit(hash=sha, parent=parent, date=date, author=author, subject=subject)
            commits.append(commit)
        return commits[::-1]

    def commit(self, revision: str) -> Commit:
        return self.history(revision, limit=1)[0]

    def committed(self, commit: str) -> int:
        """Return the committer's date, which unlike the author's increases along a branch."""
        return int(self._git("rev-list", "-1", "--timestamp", commit, "--").split()[0])

    def last_change(self, commit: str, paths: Iterable[str]) -> str:
        """Return the newest commit on the mainline of `commit` that touched one of the paths."""
        args = ["--literal-pathspecs", "rev-list", "-1", "--first-parent", commit, "--", *paths]
        return self._git(*args).strip() or commit

    def between(self, older: str, newer: str) -> set[str]:
        """Return the mainline commits after `older`, up to and including `newer`."""
        span = f"{self.resolve(older)}..{self.resolve(newer)}"
        return set(self._git("rev-list", "--first-parent", span, "--").split())

    def fork_point(self, commit: str) -> str:
        """Return the commit's newest ancestor on HEAD's mainline, or "" if there is none.

        The merge base will not do. It is off the mainline once a branch has merged the trunk in,
        and then become the trunk.
        """
        newer = self._call("rev-list", "--first-parent", "--end-of-options", "HEAD", f"^{commit}")
        fork = self._call("rev-parse", "--quiet", "--verify", f"HEAD~{len(newer.stdout.split())}")
        return "" if newer.returncode else fork.stdout.strip()

    def is_abandoned(self, commit: str) -> bool:
        """Return whether no branch or tag contains the commit, as after an amend."""
        refs = ["refs/heads", "refs/tags", "refs/remotes"]
        return not self._call("for-each-ref", f"--contains={commit}", *refs).stdout

    def is_ancestor(self, older: str, newer: str) -> bool:
        return self._call("merge-base", "--is-ancestor", older, newer).returncode == 0

    def messages(self, newest: str, pattern: str) -> list[tuple[str, str]]:
        """Return (commit, message) for each message that matches `pattern`, oldest first.

        The match ignores case, and the commits of merged branches are searched too.
        """
        matching = ["--extended-regexp", "--regexp-ignore-case", f"--grep={pattern}"]
        layout = ["--reverse", "--encoding=UTF-8", "--format=%x00%H%x00%B%x00"]
        fields = self._git("rev-list", *matching, *layout, newest, "--").split("\0")
        return list(zip(fields[1::3], fields[2::3], strict=True))

    def changes(self, one: str, other: str) -> Changes:
        pair = self.trees.filled(one).tree, self.trees.filled(other).tree
        if pair not in self._changes or not all(map(is_hash, pair)):  # a ref can move
            args = ["diff-tree", "-r", "--raw", "-z", *pair, "--"]
            done = call(self.root, *args, env=self.trees.env, raw=True)
            self._changes[pair] = Changes(None if done.returncode else done.stdout)
        return self._changes[pair]

    def read(self, commit: str, path: str) -> str:
        """Return the text of a file at a commit, or "" if there is no such file."""
        return self._call("cat-file", "blob", f"{self.trees.filled(commit).tree}:{path}").stdout

    def has_with_submodules(self, commit: str) -> bool:
        """Return whether this clone has the commit, and its version of every submodule."""
        return self.trees.has(commit) and self.trees.filled(commit).is_complete

    def has_uncommitted(self, path: str) -> bool:
        return bool(self._git("status", "--porcelain", "--untracked-files=normal", "--", path))

    @contextmanager
    def working_tree(self) -> Iterator[str]:
        """Yield a commit of the files as they are now, less those that git ignores.

        Its objects are written outside the repository, and deleted when the context ends.
        """
        head = self.resolve("HEAD")
        objects = self.root / git(self.root, "rev-parse", "--git-path", "objects").rstrip("\n")
        who = {"NAME": "kernelwatch", "EMAIL": "compare@kernelwatch.invalid"}
        env = {f"GIT_{role}_{key}": who[key] for role in ("AUTHOR", "COMMITTER") for key in who}
        with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
            scratch = Path(folder)
            write_atomically(scratch / "objects/info/alternates", os.fsencode(objects) + b"\n")
            if (self._git_dir / "index").exists():  # a copy saves reading the unchanged files
                shutil.copy2(self._git_dir / "index", scratch / "index")
            env["GIT_INDEX_FILE"] = str(scratch / "index")
            env["GIT_OBJECT_DIRECTORY"] = str(scratch / "objects")
            self.trees.temporary = [scratch / "objects"]
            try:
                others = self._git("ls-files", "-z", "--others", "--exclude-standard").split("\0")
                # An untracked repository inside this one is listed with a slash, and is left out.
                nested = [f":(exclude,literal){name}" for name in others if name.endswith("/")]
                config = ["-c", "core.splitIndex=false", "-c", "core.looseCompression=0", *NO_HOOKS]
                self._git(*config, "add", "--all", "--", ".", *nested, **env)
                for path, inner in self._edited_submodules():
                    link = f"160000,{stack.enter_context(inner.working_tree())},{path}"
                    self._git(*config, "update-index", "--cacheinfo", link, **env)
                    self.trees.temporary += inner.trees.temporary
                tree = self._git(*config, "write-tree", **env).strip()
                args = ["commit-tree", "--no-gpg-sign", "-p", head, "-m", "Working tree", tree]
                yield self._git(*args, **env).strip()
            finally:
                self.trees.temporary = []

    def _edited_submodules(self) -> Iterator[tuple[str, "Repository"]]:
        if (self.root / ".gitmodules").exists():
            for row in self._git("ls-files", "-z", "--stage").split("\0"):
                path = row.partition("\t")[2]
                if row.startswith("160000") and (self.root / path / ".git").exists():
                    inner = Repository(self.root / path)
                    if inner.has_uncommitted("."):
                        yield path, inner

    def export(self, commit: str, folder: Path) -> Path:
        """Make `folder`/tree hold exactly the commit's files. Nothing else may use `folder`.

        A private index makes this as cheap as the difference from the last export. Unlike
        `git archive`, it keeps the files marked `export-ignore`. A Git LFS file whose content
        this clone lacks stays a pointer.
        """
        tree, index = folder / "tree", folder / "index"
        tree.mkdir(parents=True, exist_ok=True)
        index.with_suffix(".lock").unlink(missing_ok=True)  # a killed git leaves this
        options = [f"--git-dir={self._git_dir}", f"--work-tree={tree}", *NO_HOOKS, *lfs.NO_FILTER]
        for setting in ("sparseCheckout", "splitIndex", "fsmonitor", "autocrlf", "ignoreStat"):
            options += ["-c", f"core.{setting}=false"]
        filled = self.trees.filled(commit).tree
        env = self.trees.env | {"GIT_INDEX_FILE": str(index)}
        update = ["read-tree", "--reset", "-u", "--no-recurse-submodules", filled]
        if call(tree, *options, *update, env=env).returncode:
            index.unlink(missing_ok=True)  # it is damaged, or names objects that are gone
            git(tree, *options, *update, **env)
        git(tree, *options, "clean", "-ffdxq", **env)
        listing = call(tree, *options, "ls-files", "-z", "--", lfs.PATHSPEC, env=env, raw=True)
        names = output_of(listing, tree).split("\0")[:-1]
        self.lfs.fill((tree / name for name in names), folder / "lfs")
        return tree.resolve()
