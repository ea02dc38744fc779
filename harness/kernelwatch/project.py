"""A watched repository: its configuration, and where kernelwatch keeps things."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from kernelwatch.config import Config, load_config
from kernelwatch.files import remove_unfinished, write_atomically
from kernelwatch.git import Repository

log = logging.getLogger(__name__)


def cache_folder() -> Path:
    """Outside the repository, which CI checkouts wipe."""
    if chosen := os.environ.get("KERNELWATCH_CACHE"):
        return Path(chosen).resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kernelwatch"


def wheel_folder(root: Path, config: Config) -> Path | None:
    """The local folder to take header libraries from, if there is one."""
    if chosen := os.environ.get("KERNELWATCH_WHEELS"):
        return Path(chosen).resolve()
    return root / config.wheels if config.wheels else None


class Project:
    def __init__(self, inside: Path) -> None:
        self.repository = Repository(inside)
        self.root = self.repository.root
        self.config = load_config(self.root)
        self.results = self.root / "results"
        self.state = self.root / ".kernelwatch"
        self.issues = self.state / "issues"
        self.site = self.state / "site"

    def make_state(self) -> None:
        if not (self.state / ".gitignore").exists():
            write_atomically(self.state / ".gitignore", "*\n")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """One writer at a time, on a whole history. The system frees the lock of a killed one."""
        self.repository.require_full_history()
        self.make_state()
        lock = FileLock(self.state / "lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            log.info("Waiting for another run in %s to finish", self.root)
            lock.acquire()
        try:
            remove_unfinished(self.results)
            yield
        finally:
            lock.release()
