"""Header libraries, pinned in a manifest and unpacked once from their wheels."""

import logging
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from filelock import FileLock
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

from kernelwatch import child
from kernelwatch.errors import MachineError

log = logging.getLogger(__name__)


class BadPinError(Exception):
    """The manifest's fault, unlike an index that cannot be reached."""


class HeaderLibraries:
    def __init__(self, cache: Path, wheels: Path | None) -> None:
        self._cache = cache
        self._wheels = wheels
        self._refused: dict[str, BadPinError] = {}

    def include_dirs(self, pin: str) -> list[Path]:
        """The wheel's outermost folders named `include`, the shallowest first."""
        folder = self._cache / pin.replace("==", "-")
        if pin in self._refused:
            raise self._refused[pin]
        if not folder.is_dir():
            self._cache.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{folder}.lock"):
                try:
                    if not folder.is_dir():
                        self._unpack(pin, folder)
                except BadPinError as error:
                    self._refused[pin] = error
                    raise
        return [folder / line for line in (folder / "include_dirs").read_text().splitlines()]

    def _unpack(self, pin: str, folder: Path) -> None:
        with tempfile.TemporaryDirectory(dir=self._cache) as scratch:
            wheel = self._local_wheel(pin) or _download(pin, Path(scratch))
            draft = Path(scratch, "unpacked")
            try:
                with zipfile.ZipFile(wheel) as archive:
                    headers = [name for name in archive.namelist() if "/include/" in f"/{name}"]
                    archive.extractall(draft, headers)
            except zipfile.BadZipFile:
                raise MachineError(f"{wheel} is damaged.", "Download it again.") from None
            if not headers:
                raise BadPinError(f"the wheel of {pin} has no folder named include")
            roots = {f"{f'/{name}'.partition('/include/')[0]}/include"[1:] for name in headers}
            ordered = sorted(roots, key=lambda root: (root.count("/"), root))
            (draft / "include_dirs").write_text("\n".join(ordered))
            shutil.move(draft, folder)

    def _local_wheel(self, pin: str) -> Path | None:
        name, _, version = pin.partition("==")
        for wheel in sorted(self._wheels.glob("*.whl")) if self._wheels else ():
            try:
                if parse_wheel_filename(wheel.name)[:2] == (name, Version(version)):
                    return wheel
            except InvalidWheelFilename:
                continue
        return None


def _pip(*args: str) -> subprocess.CompletedProcess[str]:
    """-P keeps a commit's pip.py out. Of the secrets, pip needs its own, for a private index."""
    command = [sys.executable, "-P", "-m", "pip", *args, "--disable-pip-version-check"]
    own = {name: value for name, value in os.environ.items() if name.startswith("PIP_")}
    return subprocess.run(
        [*command, "--retries=2"],
        env=child.environment() | own,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )


def _download(pin: str, into: Path) -> Path:
    log.info("Fetching the headers of %s", pin)
    # Wheels only, so that fetching runs none of the package's code.
    done = _pip("download", "--no-deps", "--only-binary=:all:", f"--dest={into}", pin)
    for wheel in into.glob("*.whl"):
        return wheel
    # pip words an unreachable index and a wrong pin alike; a package that must exist tells.
    if (
        "No matching distribution" in done.stderr
        and not _pip("index", "versions", "pip").returncode
    ):
        raise BadPinError(f"the package index has no wheel for {pin}")
    last_words = done.stderr.strip().rpartition("\n")[2]
    raise MachineError(
        f"The headers of {pin} could not be fetched: {last_words}",
        f"Restore pip's access to an index, or run `pip download --no-deps {pin}` elsewhere "
        "and set KERNELWATCH_WHEELS to the folder that holds the wheel.",
    )
