"""asv's own site, with pages of ours beside it."""

import glob
import html
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from asv import util

from kernelwatch import child
from kernelwatch.errors import InputError, MachineError
from kernelwatch.git import git
from kernelwatch.history.asv_settings import asv_settings
from kernelwatch.project import Project
from kernelwatch.records import digest

Pages = Mapping[str, str]  # title -> HTML
_MARK = ".kernelwatch-site"
_LOOKS = (
    "project",
    "project_url",
    "show_commit_url",
    "hash_length",
    "regressions_first_commits",
    "regressions_thresholds",
)


def _users_settings(root: Path) -> dict[str, Any]:
    settings = asv_settings(root)
    return {key: settings[key] for key in _LOOKS if key in settings}


def _sources(project: Project, pages: Pages | None) -> str:
    """A hash of all that the site is made from."""
    files = [(str(path), path.stat().st_mtime_ns) for path in project.results.rglob("*.json")]
    refs = git(project.root, "show-ref", "--head")
    return digest(sorted(files), refs, _users_settings(project.root), version("asv"), pages or {})


def is_current(project: Project, out: Path, pages: Pages | None = None) -> bool:
    return (out / _MARK).exists() and (out / _MARK).read_text() == _sources(project, pages)


def _add(pages: Pages, folder: Path) -> None:
    """Each gets a link in asv's navigation bar."""
    links = ""
    for title, page in pages.items():
        (folder / f"{title.lower()}.html").write_text(page, encoding="utf-8")
        links += f'<li><a href="{title.lower()}.html">{html.escape(title)}</a></li>'
    index, last = folder / "index.html", b'<li id="nav-li-graphdisplay">'
    index.write_bytes(index.read_bytes().replace(last, links.encode() + last))


def publish(project: Project, out: Path, pages: Pages | None = None) -> None:
    """Replaces `out` only with a whole site, and only if it is empty or an earlier site."""
    ours = out == project.site or (out / _MARK).exists()
    if out.exists() and not ours and (out.is_file() or any(out.iterdir())):
        raise InputError(
            f"{out} holds files that kernelwatch did not put there.",
            "Choose a new or empty folder.",
        )
    if not (project.results / "benchmarks.json").exists():
        raise InputError("There are no results to publish.", "Run `kernelwatch nightly` first.")
    # A new name each time: the asv of a killed run may still be writing to its own.
    prefix = f".{out.name}.kernelwatch-draft-"
    for stale in out.parent.glob(f"{glob.escape(prefix)}*"):
        shutil.rmtree(stale, ignore_errors=True)
    draft, old = (out.with_name(prefix + secrets.token_hex(4)) for _ in range(2))
    sources = _sources(project, pages)
    settings = {
        "project": project.root.name,
        **_users_settings(project.root),
        "repo": str(project.root),
        "dvcs": "git",
        "branches": ["HEAD"],
        "results_dir": str(project.results),
        "html_dir": str(draft),
    }
    with tempfile.TemporaryDirectory() as scratch:
        util.write_json(str(Path(scratch, "asv.conf.json")), settings, api_version=1)
        done = subprocess.run(
            [sys.executable, "-m", "asv", "publish", "--no-pull"],
            cwd=scratch,
            env=child.environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
    if done.returncode:
        shutil.rmtree(draft, ignore_errors=True)
        raise MachineError(
            "asv could not build the site: " + done.stdout.strip().rpartition("\n")[2],
            "Run `asv publish --verbose` for the whole story. The previous site is unchanged.",
        )
    _add(pages or {}, draft)
    (draft / _MARK).write_text(sources)
    if out.exists():
        out.rename(old)
    draft.rename(out)
    shutil.rmtree(old, ignore_errors=True)
