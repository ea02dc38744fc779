"""What keeps a machine from building a case, which is then neither sound nor broken there."""

import re
from collections.abc import Iterable
from pathlib import Path

from kernelwatch.frameworks import known
from kernelwatch.git import Repository
from kernelwatch.records import Measurement, Snapshot
from kernelwatch.suite.cases import Variant
from kernelwatch.suite.submodules import FETCH, absent_around, absent_in
from kernelwatch.toolchain.compiler import Compiler

# How reasons begin.
_SUBMODULE, _BORROWED, _OLD_RELEASE = "the submodule ", "as borrowed", "NVRTC "
_NOT_FOUND = re.compile(r"(ModuleNotFound|Import|FileNotFound)Error|`build` ended")


def obstacle(compiler: Compiler, variant: Variant) -> str | None:
    if variant.framework:
        return known.why_missing(variant.framework)
    return compiler.why_no_launchers if variant.launcher else None


def for_want_of_a_submodule(tree: Path, looked_at: Iterable[str]) -> str | None:
    absent = absent_around(tree, looked_at)
    return absent and f"{_SUBMODULE}{absent} lacks this commit's version here; {FETCH}"


def excused(tree: Path, measurement: Measurement) -> Measurement:
    """Python and build commands do not tell what they looked for, so any absence may be why."""
    if any(_NOT_FOUND.search(each.message) for each in measurement.failures):
        why = for_want_of_a_submodule(tree, absent_in(tree))
        return Measurement(case=measurement.case, skipped=why) if why else measurement
    return measurement


def as_borrowed(measurement: Measurement) -> Measurement:
    """No commit is to blame where a later family does not fit its sources."""
    for failure in measurement.failures:
        why = f"{_BORROWED} from a later commit, it fails: {failure.message.splitlines()[0]}"
        return Measurement(case=measurement.case, named=measurement.named, skipped=why)
    return measurement


def could_see_more(compiler: Compiler, repository: Repository, snapshot: Snapshot) -> bool:
    """Whether something that a case was skipped for has been installed or fetched since."""

    def is_lifted(reason: str) -> bool:
        if reason.startswith(_SUBMODULE):
            return repository.has_whole(snapshot.commit.hash)
        for name in (each for each in known.KNOWN if reason == known.absence(each)):
            return bool(known.version(name))
        return not reason.startswith((_BORROWED, _OLD_RELEASE)) and not compiler.why_no_launchers

    return any(map(is_lifted, {m.skipped or "" for m in snapshot.measurements if m.unseen}))
