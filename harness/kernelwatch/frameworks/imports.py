"""Two commits' Python modules in one process, each under its own names."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import ClassVar


class Imports:
    """While it is entered, `root` is the working folder, and only its modules can be imported."""

    _entered: ClassVar[list["Imports"]] = []

    def __init__(self, root: Path, folders: Sequence[str]) -> None:
        self._root = root.resolve()
        self._path = [*(str(self._root / each) for each in folders), *self._outer_path()]
        self._own: dict[str, ModuleType] = {}
        self._known: set[str] = set()
        self._outside: tuple[Path, list[str]] = Path.cwd(), sys.path

    def _outer_path(self) -> list[str]:
        return self._entered[0]._outside[1] if self._entered else sys.path

    def __enter__(self) -> None:
        if self._entered:
            self._entered[-1]._leave()
        self._entered.append(self)
        self._join()

    def __exit__(self, *_: object) -> None:
        self._entered.pop()._leave()
        if self._entered:
            self._entered[-1]._join()

    def _join(self) -> None:
        self._outside, sys.path = (Path.cwd(), sys.path), self._path
        os.chdir(self._root)
        sys.modules.update(self._own)
        self._known = set(sys.modules)

    def _leave(self) -> None:
        new = [name for name in sys.modules.keys() - self._known if self._owns(sys.modules[name])]
        held = (name for name in (*self._own, *new) if name in sys.modules)
        self._own = {name: sys.modules.pop(name) for name in held}
        self._path, (folder, sys.path) = sys.path, self._outside
        os.chdir(folder)

    def _owns(self, module: ModuleType) -> bool:
        about = getattr(module, "__dict__", {})  # past any __getattr__ that imports on demand
        places = [about["__file__"]] if about.get("__file__") else about.get("__path__", ())
        try:
            return any(Path(each).resolve().is_relative_to(self._root) for each in places)
        except TypeError:  # not every entry of sys.modules is a plain module
            return False
