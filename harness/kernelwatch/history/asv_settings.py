"""A project's asv configuration: kernelwatch's own, or else the one that asv would read."""

from pathlib import Path
from typing import Any

from kernelwatch.project import asv_file, read_asv


def asv_settings(root: Path) -> dict[str, Any]:
    return read_asv(path) if (path := asv_file(root)) else {}
