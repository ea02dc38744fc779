"""Child processes that start before they are needed, so that their imports overlap with ours.

Such a child has no folder yet. It changes to the one that its first request names.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kernelwatch.base.child import Child

PLAN_PROCESS = "kernelwatch.suite.plan_process"
_waiting: dict[str, list[Child]] = defaultdict(list)


@contextmanager
def started(*modules: str) -> Iterator[None]:
    """Start a child for each module. Those that nobody takes end with the block."""
    try:
        for module in modules:
            _waiting[module].append(Child(module, Path("/")))
        yield
    finally:
        for module in modules:
            while _waiting[module]:
                _waiting[module].pop().close()


def take(module: str) -> Child:
    """Return a child that is waiting, or else a new one. The caller must close it."""
    try:
        return _waiting[module].pop()
    except IndexError:
        return Child(module, Path("/"))
