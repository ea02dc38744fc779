"""Starting the CUDA driver ahead of need. It imports nothing slow, so it can come first."""

import contextlib
import ctypes
from threading import Thread

LIBRARY = "libcuda.so.1"


def wake_driver() -> None:
    """Returns at once. It makes no context, and whoever needs the driver reports its faults."""

    def wake() -> None:
        with contextlib.suppress(OSError):
            ctypes.CDLL(LIBRARY).cuInit(0)

    Thread(target=wake).start()
