"""A worker that is started early, so that its imports overlap with other work."""

import weakref

from kernelwatch.base import standby
from kernelwatch.base.child import Child

WORKER = "kernelwatch.gpu.worker.main"


class Standby:
    """Keeps one worker waiting. It has run no commit's code, and holds neither GPU nor lock."""

    def __init__(self) -> None:
        self._start()

    def _start(self) -> None:
        self._child = standby.take(WORKER)
        self._closing = weakref.finalize(self, self._child.close)

    def take(self) -> Child:
        """Hand over the waiting worker, and start another. The caller must close it."""
        child = self._child
        self._closing.detach()
        self._start()
        return child
