"""Runs a command once, to find its cases, check them, and see what each one launches."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from kernelwatch.base.digest import digest
from kernelwatch.base.errors import UnavailableError
from kernelwatch.base.machine_faults import check_exit
from kernelwatch.commands import problems
from kernelwatch.commands.dependencies import find_dependencies
from kernelwatch.commands.launches import Sample, total_ns, typical
from kernelwatch.commands.process import Called, CommandEndedError, CommandRun
from kernelwatch.commands.routines import HOST_TO_DEVICE
from kernelwatch.commands.workspace import Workspace
from kernelwatch.records import Failure
from kernelwatch.records.command_cases import Mode

_MOST_SAMPLES = 5
_REPEATS_SHARE = 0.02  # of the first pass's time. Only a test's second call may exceed it.
_LONGEST_MESSAGE = 2000
_LAUNCHES_NOTHING = (
    "the command ran, but launched no kernel, copy or memset. Check that it uses the GPU when run "
    "by itself, and that it keeps its environment: `sudo`, `env -i` and containers do not"
)


@dataclass(frozen=True)
class Observed:
    """One case of a command. It has launches, a failure, or a reason why it has neither."""

    launches: Sample = ()
    samples_ns: tuple[int, ...] = ()
    level: str = ""
    mode: Mode = "command"
    failure: Failure | None = None
    skipped: str | None = None
    may_recur: bool = True  # False where the machine may have caused the failure or the skip
    has_used_gpu: bool = True


@dataclass
class Capture:
    cases: dict[str, Observed] = field(default_factory=dict)  # by the name that the command uses
    versions: dict[str, str] = field(default_factory=dict)  # of its packages and libraries

    @property
    def is_cacheable(self) -> bool:
        return all(case.may_recur and not case.failure for case in self.cases.values())


class _UnusableError(Exception):
    """A test has left its process unusable, so the command starts again for the other tests."""


def capture(workspace: Workspace, wants: Callable[[str], bool]) -> Capture | Failure:
    """Raise UnavailableError if the machine lacks something that the command needs."""
    tests, files = _Tests(wants), set[str]()
    while True:
        with CommandRun(workspace) as run:
            try:
                while run.next_session():
                    tests.observe_session(run)
            except _UnusableError:
                continue
            except TimeoutError:
                return problems.hang(run)
            finally:
                files |= run.provenance.files
                workspace.remember({}, run.provenance.candidates)
            if failure := problems.command_failure(run):
                return failure
            versions = _checked_versions(run, files)
            if tests.has_session:
                cases = tests.observed
            elif reason := problems.why_incomplete(run, run.trace):
                return Failure(kind="command", message=f"the command cannot be timed: {reason}")
            else:
                cases = _ranges(run)
        if tests.is_filtered or any(case.has_used_gpu for case in cases.values()):
            return Capture(cases, versions)
        return _nothing_launched(cases, workspace)


def _nothing_launched(cases: dict[str, Observed], workspace: Workspace) -> Capture | Failure:
    if workspace.variant.is_implied:
        return Capture()
    if lack := next((case.skipped for case in cases.values() if not case.may_recur), None):
        raise UnavailableError(lack, "No test could use the GPU. Fix that, and run again.")
    for name, case in cases.items():
        if case.failure:
            message = f"no test reached the GPU, and {name} fails:\n{case.failure.message}"
            return Failure(kind="command", message=message)
    return Failure(kind="command", message=_LAUNCHES_NOTHING)


def _checked_versions(run: CommandRun, files: set[str]) -> dict[str, str]:
    """Return the versions of the dependencies. Refuse a run that did not use its commit's code."""
    workspace = run.workspace
    found = find_dependencies(files, workspace.tree, workspace.shared.other_trees)
    if found.foreign:
        raise UnavailableError(
            f"The command ran {found.foreign[0]}, which is outside its commit's copy, so every "
            "commit would run the same code.",
            "Build that file in the copy, as with `build: python setup.py build_ext --inplace` "
            "(for `compare`, --build), and name it by a relative path.",
        )
    is_python = any(Path(program).name.startswith("python") for program in run.programs)
    if is_python and not run.has_python_report:
        raise UnavailableError(
            "The command's Python ran without kernelwatch's start-up code, so nothing made it "
            "import its own commit's files.",
            "Add to PYTHONPATH and do not replace it, and run Python without -I, -E and -S.",
        )
    workspace.remember(found.stamps, {})
    return found.versions


def _ranges(run: CommandRun) -> dict[str, Observed]:
    """Return the cases of a command that is no test suite.

    Its level is the script's own source. A compiled program's source cannot be told from its
    kernels', so the size of the largest input that it copies to the GPU stands for its problem.
    """
    inputs = (each for each in run.trace.sample if each.routine.name == HOST_TO_DEVICE)
    largest = max((each.shape.bytes for each in inputs), default=0)
    variant = run.workspace.variant
    level = digest(variant.command, variant.variables, sorted(run.script_levels) or largest)
    return {
        name: Observed(sample, (_whole_ns(sample),), level)
        for name, sample in run.trace.cases().items()
    }


def _whole_ns(sample: Sample) -> int:
    return max(1, round(total_ns(sample)))


class _Tests:
    """Calls each test once, in order, as the command alone would. Then it calls them again."""

    def __init__(self, wants: Callable[[str], bool]) -> None:
        self._wants, self._began = wants, time.monotonic()
        self.observed: dict[str, Observed] = {}
        self.has_session = self.is_filtered = False
        self._due_again: set[str] = set()

    def observe_session(self, run: CommandRun) -> None:
        names = list(filter(self._wants, run.cases))
        self.has_session = True
        self.is_filtered |= len(names) < len(run.cases)
        fresh = [name for name in names if name not in self.observed]
        for name in fresh:
            self.observed[name] = first = self._call(run, name)
            if first.launches or first.failure:
                self._due_again.add(name)
        again = [name for name in names if name in self._due_again]
        seconds = _REPEATS_SHARE * (time.monotonic() - self._began) / max(1, len(again))
        for name in again:
            self._due_again.remove(name)
            if self.observed[name].failure:
                self._retry(run, name)
            else:
                self._repeat(run, name, seconds, is_warm=name in fresh)

    def _retry(self, run: CommandRun, name: str) -> None:
        """A test that fails only sometimes, as random data can make it, blames nobody."""
        if not self._call(run, name).failure:
            reason = "it failed, and passed when it was called again"
            self.observed[name] = Observed(skipped=reason, may_recur=False)

    def _repeat(self, run: CommandRun, name: str, seconds: float, is_warm: bool) -> None:
        """Replace the first call's launches, which include any warm-up, by those of later calls."""
        first, began = self.observed[name], time.monotonic()
        samples: list[Sample] = []

        def another_call_fits() -> bool:
            return (time.monotonic() - began) * (1 + 1 / len(samples)) <= seconds

        try:
            while len(samples) < 2 - is_warm or (
                len(samples) < _MOST_SAMPLES and another_call_fits()
            ):
                if not (sample := self._call(run, name).launches):
                    return
                samples.append(sample)
        finally:
            self.observed[name] = replace(first, mode="rerun")  # unless all the calls have worked
        samples = samples if is_warm else samples[1:]
        times = tuple(map(_whole_ns, samples))
        self.observed[name] = replace(first, launches=typical(samples), samples_ns=times)

    def _call(self, run: CommandRun, name: str) -> Observed:
        try:
            called = run.call(name)
            observed, is_usable = _observed(run, called)
        except TimeoutError:
            observed, is_usable = Observed(failure=problems.hang(run)), False
        except CommandEndedError:
            ending = run.ending()
            check_exit(f"The test {name}", run.status or 0, run.output)
            failure = Failure(kind="crash", message=f"its process ended with {ending}")
            observed, is_usable = Observed(failure=failure), False
        if not is_usable:
            self.observed[name] = observed
            raise _UnusableError
        return observed


def _observed(run: CommandRun, called: Called) -> tuple[Observed, bool]:
    """Return what a call showed, and whether its process can run further tests."""
    trace, message = called.trace, called.message[:_LONGEST_MESSAGE]
    if trace.driver_status:
        message = message or f"a kernel failed with CUDA error {trace.driver_status}"
        return Observed(failure=Failure(kind="crash", message=message)), False
    if reason := problems.why_incomplete(run, trace):
        return Observed(skipped=reason), False
    sample = trace.sample
    if called.outcome == "failed":
        if lack := problems.machine_lack(message, run.workspace.tree):
            return Observed(skipped=lack.cause, may_recur=False, has_used_gpu=bool(sample)), True
        kind = "wrong" if ": assert" in message.lower() else "command"
        failure = Failure.model_validate({"kind": kind, "message": message})
        return Observed(failure=failure, has_used_gpu=bool(sample)), True
    if called.outcome == "skipped":
        return Observed(skipped="the test skips itself", has_used_gpu=False), True
    return Observed(
        sample, (_whole_ns(sample),), called.level, "live", has_used_gpu=bool(sample)
    ), True
