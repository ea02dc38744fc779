"""The folders of kernels/ -> families and their cases."""

import itertools
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from kernelwatch import yaml_file
from kernelwatch.errors import InputError
from kernelwatch.suite import layout
from kernelwatch.suite.manifest import Manifest, Settings, SizeValue

KERNELS, MANIFESTS, WORKLOAD = layout.KERNELS, layout.MANIFESTS, layout.WORKLOAD
SOURCE_SUFFIXES = layout.SOURCE_SUFFIXES


@dataclass(frozen=True)
class Variant:
    """One value of each axis, as what to compile. Paths are relative to the tree."""

    source: str
    entry: str | None
    options: tuple[str, ...] = ()
    include_dirs: tuple[str, ...] = ()
    headers: tuple[str, ...] = ()
    architectures: tuple[str, ...] | None = None
    launcher: str | None = None  # in place of an entry: a host function, which takes nvcc
    hosted: bool = False  # it takes nvcc for its host code, though nothing will be launched
    known_hazards: frozenset[str] = frozenset()

    @property
    def needs_nvcc(self) -> bool:
        return self.hosted or bool(self.launcher)


@dataclass(frozen=True)
class Case:
    id: str
    variant: Variant
    arguments: Mapping[str, SizeValue]  # for the workload's launch()


@dataclass(frozen=True)
class Family:
    name: str
    workload: str
    cases: tuple[Case, ...]


@dataclass(frozen=True)
class Suite:
    families: tuple[Family, ...]
    broken: Mapping[str, InputError]

    @property
    def cases(self) -> list[Case]:
        return [case for family in self.families for case in family.cases]


def case_id(family: str, values: Mapping[str, str], size: str) -> str:
    """`family/axis=value,.../size`, axes sorted; `family/size` where there are none."""
    variant = ",".join(f"{axis}={values[axis]}" for axis in sorted(values))
    return "/".join(part for part in (family, variant, size) if part)


def parts_of(case: str) -> tuple[str, dict[str, str], str]:
    """The arguments of `case_id`."""
    family, *variant, size = case.split("/")
    settings = (each.partition("=") for part in variant for each in part.split(","))
    return family, {axis: value for axis, _, value in settings}, size


def read_suite(tree: Path) -> Suite:
    """Reads manifests only, and runs none of the tree's code."""
    families, broken = [], {}
    for folder in sorted((tree / KERNELS).glob("*/")):
        if any(os.path.lexists(folder / name) for name in MANIFESTS):
            try:
                families.append(_read_family(tree, f"{KERNELS}/{folder.name}"))
            except InputError as error:
                broken[folder.name] = error
        elif near := get_close_matches(MANIFESTS[0], [p.name for p in folder.iterdir()], 1, 0.85):
            cause = f"{KERNELS}/{folder.name} has {near[0]}, but no {MANIFESTS[0]}."
            broken[folder.name] = InputError(cause, "Rename it, or move it away.")
    return Suite(tuple(families), broken)


def _read_family(tree: Path, folder: str) -> Family:
    name = Path(folder).name
    shown, *others = (f"{folder}/{n}" for n in MANIFESTS if os.path.lexists(tree / folder / n))
    if others:
        raise InputError(f"{folder} has both kernel.yaml and kernel.yml.", "Remove one of them.")
    if re.search(r"[,=]", name) or not name.isprintable():
        raise InputError(f"The name of {folder!r} cannot go into a case id.", "Rename the folder.")
    manifest = yaml_file.load(tree / shown, Manifest, shown, "Correct the manifest.")
    if not (tree / folder / WORKLOAD).is_file():
        raise InputError(
            f"{folder}/{WORKLOAD} is missing.",
            "Add it, with a function launch() that returns a kernelwatch.Launch.",
        )
    cases = []
    axes = sorted(manifest.axes)  # so that reordering the manifest changes no variant
    for choice in itertools.product(*(manifest.axes[axis] for axis in axes)):
        values = dict(zip(axes, choice, strict=True))
        sizes = {s: each for s, each in manifest.sizes.items() if not manifest.excludes(values, s)}
        if not sizes:
            continue
        layers = [manifest.axes[axis][value] for axis, value in values.items()]
        variant = _variant(tree, shown, manifest, layers)
        for size, numbers in sizes.items():
            cases.append(Case(case_id(name, values, size), variant, {**numbers, **values}))
    if not cases:
        raise InputError(f"{shown}: exclude leaves no case.", "Narrow its rules.")
    return Family(name, f"{folder}/{WORKLOAD}", tuple(sorted(cases, key=lambda case: case.id)))


def _variant(tree: Path, shown: str, manifest: Manifest, values: list[Settings]) -> Variant:
    def located(path: str, key: str) -> str:
        joined = os.path.normpath(Path(shown).parent / path)
        if key == "source" and not (tree / joined).is_file():
            problem = "is not a file"
        elif joined.split("/")[0] == "..":
            problem = "leads out of the repository"
        elif key == "include_dirs" and not (tree / joined).is_dir():
            problem = "is not a folder"
        else:
            return joined
        raise InputError(
            f"{shown}: {key}: '{path}' {problem}.",
            "Give a path relative to the family's folder, and commit what it names.",
        )

    layers = [manifest, *values]
    defines = {name: text for layer in layers for name, text in layer.defines.items()}
    headers = {pin.partition("==")[0]: pin for layer in layers for pin in layer.headers}
    lists = [value.architectures for value in values if value.architectures]
    archs = tuple(a for a in lists[0] if all(a in each for each in lists)) if lists else None
    if archs == ():
        raise InputError(
            f"{shown}: two axis values have no architecture in common: "
            + " and ".join(f"[{', '.join(each)}]" for each in lists),
            "Widen one of the lists, or `exclude` that pair of values.",
        )
    return Variant(
        source=located(manifest.source, "source"),
        entry=manifest.entry,
        options=(
            *(f"-D{name}={defines[name]}" for name in sorted(defines)),
            *(option for layer in layers for option in layer.options),
        ),
        include_dirs=tuple(
            located(path, "include_dirs")
            for layer in (*values, manifest)
            for path in layer.include_dirs
        ),
        headers=tuple(headers.values()),
        architectures=archs or manifest.architectures,
        launcher=manifest.launcher,
        known_hazards=frozenset(code for layer in layers for code in layer.known_hazards),
    )
