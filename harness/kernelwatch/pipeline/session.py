"""One run on one runner: measuring commits and playing rematches. It needs the project's lock."""

import logging
import secrets
from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from kernelwatch import architectures
from kernelwatch.errors import MachineError
from kernelwatch.gpu import sampling
from kernelwatch.gpu.supervisor import GATE_SOURCE, Outcome, Supervisor
from kernelwatch.history.catalogue import Catalogue
from kernelwatch.history.store import Store
from kernelwatch.pipeline.build import Build
from kernelwatch.pipeline.builds import Builds
from kernelwatch.pipeline.explaining import explain_changes
from kernelwatch.pipeline.runner import identify, open_compiler
from kernelwatch.project import Project
from kernelwatch.records import (
    Analysis,
    Commit,
    Explanation,
    Failure,
    Match,
    Measurement,
    Rematch,
    Snapshot,
    Start,
    Toolchain,
    Trial,
)
from kernelwatch.report.wording import of_baseline
from kernelwatch.sass import resources
from kernelwatch.suite.cases import KERNELS, Case, Family, Variant, read_suite
from kernelwatch.toolchain.locate import INSTALL
from kernelwatch.verdict.timeline import Change

log = logging.getLogger(__name__)


class Session:
    def __init__(
        self,
        project: Project,
        name: str | None = None,
        require_gpu: bool = False,
        machine: str | None = None,
        only: Sequence[str] = (),
    ) -> None:
        """`only` has patterns of cases. What is measured under it must not be stored."""
        self.project = project
        self.store = Store(project.results)
        identity = identify(self.store, name, require_gpu, machine)
        self.runner, self.why_no_gpu = identity.runner, identity.why_no_gpu
        self._device = identity.device
        self._gpu_arch = self.runner.gpu.arch if self.runner.gpu else None
        self._compiler = open_compiler(project, self._device)
        self.toolchain = Toolchain(
            versions=self._compiler.versions, analysis=resources.VERSION, timing=sampling.VERSION
        )
        self.run = f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(4)}"
        self._trials: dict[str, Trial] = {}  # by fingerprint: each is timed once in a run
        self._builds = Builds(project, self._compiler, self._gpu_arch, only)
        self._last: Snapshot | None = None
        own = self.store.snapshots[self.runner.id]
        whole = [each for each in own if not any(m.unseen for m in each.measurements)]
        if len(whole) < len(own) and self._compiler.why_no_launchers:
            whole = own  # as whole as they can be here
        # Commits with cases that were skipped for want of the nvcc that there is now.
        self.seen_in_part = {s.commit.hash for s in own} - {s.commit.hash for s in whole}
        self.current = {  # by commit: snapshots that a new one can be compared with
            snapshot.commit.hash: snapshot
            for snapshot in whole
            if snapshot.toolchain.id == self.toolchain.id
            and snapshot.architectures == project.config.architectures
        }

    def checkout(self, commit: str) -> Path:
        return self._builds.checkout(commit)

    def catalogue(self, commits: Sequence[str]) -> Catalogue:
        """What is stored, and what the manifests of `commits` will add."""
        catalogue = Catalogue.of(self.store)
        read = None
        for commit in commits:
            if read and not self.project.repository.differs(read, commit, [KERNELS]):
                continue
            suite = read_suite(self.checkout(commit))
            read = None if suite.broken else commit
            archs = (arch for case in suite.cases for arch in self._watched(case))
            catalogue = catalogue.including((case.id for case in suite.cases), archs)
        return catalogue

    def start_at(self, commit: Commit) -> Start:
        return Start(**self._origin(commit))

    def measure(self, commit: str) -> Snapshot:
        """Measures without storing."""
        at = self.project.repository.commit(commit)
        contents: dict[str, Any]
        if same := self._unchanged_since(at):
            contents = {"inputs": same.inputs, "measurements": same.measurements}
        else:
            contents = self._measure_afresh(at.hash)
        archs = self.project.config.architectures
        self._last = Snapshot(**self._origin(at), architectures=archs, **contents)
        return self._last

    def measure_some(self, commit: str, to_time: Collection[str]) -> Snapshot:
        """The static metrics of every case, and the timings of some. It is not for storing."""
        return Snapshot(
            **self._origin(self.project.repository.commit(commit)),
            architectures=self.project.config.architectures,
            **self._measure_afresh(commit, to_time),
        )

    def rematch(self, changes: Sequence[Change]) -> Rematch:
        """`changes` all belong to one commit. Both sides run on its workload's buffers."""
        commit = changes[0].after.snapshot.commit
        older = [self._builds.of(change.before.commit) for change in changes]
        newer = self._builds.of(commit.hash)
        sides = {key: side for each in (*older, newer) for key, side in each.sides.items()}
        tree = self.checkout(commit.hash)
        unplayed = {change.case: change for change in changes}
        matches = []
        for family in newer.suite.families:
            with self._supervisor(tree, family) as gpu:
                for case in family.cases:
                    change = unplayed.get(case.id)
                    if change and all(each in sides for each in change.fingerprints):
                        before, after = (sides[each] for each in change.fingerprints)
                        matches.append(_match(change, gpu.rematch(case.arguments, before, after)))
                        del unplayed[case.id]
        stale = Outcome(skipped="the commits no longer build to the same code")
        matches += (_match(change, stale) for change in unplayed.values())
        return Rematch(**self._origin(commit), matches=tuple(matches))

    def analyse(self, changes: Sequence[Change]) -> Analysis:
        """`changes` all belong to one commit. Their binaries are in the cache, as a rule."""
        commit = changes[0].after.snapshot.commit
        read = self.project.repository.read
        explanations: list[Explanation] = []
        for base in dict.fromkeys(change.before.commit for change in changes):
            older, newer = self._builds.of(base).built, self._builds.of(commit.hash).built
            pairs = [change.identity for change in changes if change.before.commit == base]
            known = {
                (case, old, new): (older[case, old], newer[case, new])
                for case, old, new in pairs
                if (case, old) in older and (case, new) in newer
            }
            explanations += explain_changes(
                known, (partial(read, base), partial(read, commit.hash))
            )
            # One that no longer builds to the same code gets an empty row, and is not tried again.
            if stale := tuple(pair for pair in pairs if pair not in known):
                explanations.append(Explanation(changes=stale))
        return Analysis(**self._origin(commit), explanations=tuple(explanations))

    def _origin(self, commit: Commit) -> dict[str, Any]:
        return {
            "runner": self.runner,
            "toolchain": self.toolchain,
            "commit": commit,
            "run": self.run,
            "written": datetime.now(UTC),
        }

    def _watched(self, case: Case) -> tuple[str, ...]:
        default = self.project.config.architectures
        return architectures.watched(default, case.variant.architectures, self._gpu_arch)

    def _unchanged_since(self, commit: Commit) -> Snapshot | None:
        """A snapshot that holds for this commit too. Timings never carry over between runs."""
        for known in filter(None, (self._last, self.current.get(commit.parent or ""))):
            # A failed build stops early, so it may not know all of its inputs.
            whole = not known.broken_families and not any(m.failures for m in known.measurements)
            fresh = known.run == self.run or self._device is None
            repository = self.project.repository
            if (
                whole
                and fresh
                and not repository.differs(known.commit.hash, commit.hash, known.inputs)
            ):
                return known
        return None

    def _measure_afresh(
        self, commit: str, to_time: Collection[str] | None = None
    ) -> dict[str, Any]:
        built = self._builds.of(commit)
        measurements = dict(built.measurements)
        if self._device:
            tree = self.checkout(commit)
            for family in built.suite.families:
                with self._supervisor(tree, family) as gpu:
                    for case in family.cases:
                        if to_time is None or case.id in to_time:
                            measurements[case.id] = self._timed(gpu, built, case, commit)
        return {
            "inputs": built.inputs,
            "broken_families": {
                name: Failure(kind="manifest", message=str(error))
                for name, error in built.suite.broken.items()
            },
            "measurements": tuple(measurements.values()),
        }

    def _timed(self, gpu: Supervisor, built: Build, case: Case, commit: str) -> Measurement:
        assert self._gpu_arch
        measurement = built.measurements[case.id]
        if measurement.unseen:
            return measurement
        arch = architectures.native(self._watched(case), self._gpu_arch)
        if arch is None:
            return measurement.model_copy(update={"skipped": f"it is not for {self._gpu_arch}"})
        target = measurement.target(arch)
        if not target or not target.fingerprint:
            return measurement
        if target.fingerprint not in self._trials:
            outcome = gpu.time(case.arguments, built.sides[target.fingerprint])
            if outcome.skipped:
                log.warning("  %s was not timed: %s", case.id, outcome.skipped)
                return measurement.model_copy(update={"skipped": outcome.skipped})
            trial = self._trials[target.fingerprint] = Trial(
                arch=arch,
                commit=commit,
                samples_ns=outcome.samples_ns,
                driver_registers=outcome.registers,
                failure=outcome.failure,
                baseline=outcome.baseline,
            )
            log.info("  %s: %s", case.id, _result(measurement, trial))
        return measurement.model_copy(update={"trial": self._trials[target.fingerprint]})

    def _supervisor(self, tree: Path, family: Family) -> Supervisor:
        assert self._device
        return Supervisor(self._device.uuid, self._gate, tree, family.workload)

    @cached_property
    def _gate(self) -> Path:
        assert self._gpu_arch
        job = self._compiler.prepare(GATE_SOURCE.parent, Variant(GATE_SOURCE.name, "gate"))
        binary = self._compiler.compile(job, self._gpu_arch)
        if isinstance(binary, Failure):
            raise MachineError(
                f"The timer's own kernel does not compile: {binary.message}", INSTALL
            )
        return binary.path


def _match(change: Change, outcome: Outcome) -> Match:
    before, after = change.fingerprints
    problem = outcome.failure.message if outcome.failure else outcome.skipped
    return Match(
        case=change.case, before=before, after=after, rounds=outcome.rounds, problem=problem
    )


def _result(measurement: Measurement, trial: Trial) -> str:
    if failure := trial.failure:
        return f"{failure.kind}: {failure.diagnosis or failure.message.splitlines()[0]}"
    assert measurement.work
    rate = measurement.work.throughput(trial.nanoseconds)
    text = f"{trial.nanoseconds / 1e3:.2f} µs, {rate:.4g} {measurement.work.unit}"
    return f"{text}, {of_baseline(trial.baseline)}" if trial.baseline else text
