"""The project's words, as immutable types.

`Snapshot`, `Rematch`, `Analysis` and `Start`, with all that they hold, are the stored format
(docs/format.md). A field may be added with a default; any other change needs a new version.
"""

import hashlib
import json
import re
from datetime import datetime
from fractions import Fraction
from functools import cached_property
from statistics import fmean, median
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from kernelwatch.architectures import native
from kernelwatch.stats.interval import Estimate, estimate

UNNAMED = "local"  # the name of a runner that was given none
MOST_SHARDS = 256  # the jobs that a matrix may have

Dim3 = tuple[int, int, int]
Changed = tuple[str, str, str]  # a case, and its fingerprints before and after
Limit = Literal["blocks", "warps", "registers", "shared_memory"]
FailureKind = Literal["manifest", "workload", "compile", "wrong", "crash", "hang"]
Metric = Literal["throughput", "registers", "occupancy", "spills", "hazard", "status", "code"]
Verdict = Literal[
    "slower", "faster", "same", "inconclusive",  # throughput
    "worse", "better", "trade-off", "new-level",  # static metrics
    "broken", "intermittent",  # status
    "suspect",  # code that looks slower, where nothing timed it
]  # fmt: skip


def digest(*parts: object) -> str:
    """A short, stable hash of JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]


def middle_mean(samples: tuple[int, ...] | list[int]) -> float:
    """The mean of the middle half: as robust as a median, and finer than the event clock."""
    quarter = len(samples) // 4
    return fmean(sorted(samples)[quarter : len(samples) - quarter])


def finding_key(case: str, what: str, before: str | None, after: str) -> str:
    """A finding's identity, from fingerprints and never a commit hash, so a rebase keeps it."""
    return f"{digest(before)[:8]}-{digest(case, what, after)[:16]}"


def outcome_of(key: str) -> str:
    """The part of a key that is the same for every way of arriving at the same code."""
    return key.partition("-")[2]


def origin_of(key: str) -> str:
    """The part of a key that is the same for every way of leaving the same code."""
    return key.partition("-")[0]


def family_of(case: str) -> str:
    return case.partition("/")[0]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Commit(Record):
    hash: str
    parent: str | None  # the first one
    date: int  # the author's, in seconds since 1970
    author: str
    subject: str

    @property
    def short(self) -> str:
        return self.hash[:8]


class Gpu(Record):
    model: str
    arch: str
    driver: str
    cuda: str  # the newest CUDA release that the driver runs
    card: str | None = None  # a hash that tells two cards of one model apart


class Runner(Record):
    """A configured name plus the GPU model. `id` is its folder, and its machine in asv."""

    id: str
    name: str
    gpu: Gpu | None

    @classmethod
    def named(cls, name: str, gpu: Gpu | None) -> "Runner":
        model = gpu.model.lower().removeprefix("nvidia ") if gpu else "no-gpu"
        return cls(id=f"{name}-{re.sub('[^a-z0-9]+', '-', model).strip('-')}", name=name, gpu=gpu)

    def is_successor_of(self, other: "Runner") -> bool:
        """If it came later: the same machine with a new GPU. Unnamed ones may be any machine."""
        same_machine = self.name == other.name != UNNAMED
        return same_machine and bool(self.gpu and other.gpu) and self.id != other.id


class Shard(Record):
    """One of `count` parts of the suite. A family's part follows from its name alone."""

    index: int = Field(ge=1, le=MOST_SHARDS)
    count: int = Field(ge=1, le=MOST_SHARDS)

    @property
    def span(self) -> tuple[Fraction, Fraction]:
        return Fraction(self.index - 1, self.count), Fraction(self.index, self.count)

    def owns(self, family: str) -> bool:
        place = int.from_bytes(hashlib.sha256(family.encode(errors="replace")).digest()[:8])
        return place * self.count >> 64 == self.index - 1

    def __str__(self) -> str:
        return f"{self.index}/{self.count}"


WHOLE = Shard(index=1, count=1)


class Toolchain(Record):
    """All that must be equal, the commit aside, for two measurements to be comparable."""

    versions: dict[str, str]
    analysis: int  # the version of kernelwatch's static metrics and fingerprints
    timing: int  # the version of its timing method

    @cached_property
    def id(self) -> str:
        return digest(self.versions, self.analysis, self.timing)[:8]

    def __str__(self) -> str:
        return ", ".join(f"{name} {version}" for name, version in self.versions.items())


class Failure(Record):
    kind: FailureKind
    message: str
    diagnosis: str | None = None  # of a crash: what compute-sanitizer saw, where, in which thread


class Hazard(Record):
    code: str
    message: str
    known: bool = False  # the manifest lists it, so it gets no issue


class Limits(Record):
    """The blocks per multiprocessor that each resource allows. None: the kernel takes none."""

    blocks: int
    warps: int
    registers: int | None = None
    shared_memory: int | None = None


class Occupancy(Record):
    blocks_per_sm: int
    warps_per_sm: int
    max_warps_per_sm: int
    limited_by: Limit
    limits: Limits | None = None
    registers_left: int | None = None  # that a thread can add before fewer blocks fit


class Kernel(Record):
    """The static metrics of one kernel, on one architecture, at one launch geometry."""

    name: str
    registers: int
    spill_store_bytes: int | None  # None: a ready binary with a stack, and no ptxas report
    spill_load_bytes: int | None
    stack_bytes: int
    shared_bytes: int  # static only
    occupancy: Occupancy
    hazards: tuple[Hazard, ...] = ()
    advisories: tuple[str, ...] = ()
    assumed_block: int | None = None  # the threads behind `occupancy`, where no one declared them

    @property
    def spill_bytes(self) -> int:
        return (self.spill_store_bytes or 0) + (self.spill_load_bytes or 0)


class Target(Record):
    """A case on one architecture: a fingerprint with kernels, or why there is none."""

    arch: str
    fingerprint: str | None = None
    kernels: tuple[Kernel, ...] = ()
    failure: Failure | None = None


class Geometry(Record):
    grid: Dim3
    block: Dim3
    dynamic_shared_bytes: int = 0
    cluster: Dim3 | None = None

    @property
    def threads(self) -> int:
        return self.block[0] * self.block[1] * self.block[2]


class Work(Record):
    """What a launch does. Cases are comparable only at an equal `level`."""

    level: str
    bytes: float | None = None
    flops: float | None = None

    @property
    def unit(self) -> str:
        return "TFLOP/s" if self.flops else "GB/s" if self.bytes else "launches/s"

    def throughput(self, nanoseconds: float) -> float:
        return (self.flops / 1e3 if self.flops else self.bytes or 1e9) / nanoseconds


class Baseline(Record):
    """A library call, run alternately with a case. A round is (case, library) in nanoseconds."""

    name: str
    rounds: tuple[tuple[float, float], ...] = ()
    problem: str | None = None

    @property
    def share(self) -> float | None:
        """The case's throughput over the library's."""
        return median(theirs / ours for ours, theirs in self.rounds) if self.rounds else None


class Health(Record):
    """The GPU's state while a case ran, as far as NVML tells it."""

    sm_mhz: tuple[int, int] | None = None  # the lowest and the highest
    memory_mhz: int | None = None  # the lowest
    celsius: int | None = None  # the highest
    throttled_by: tuple[str, ...] = ()
    other_processes: int | None = None  # None: NVML lists no process, not even ours
    repeated: int = 0  # disturbed rounds that were thrown away
    disturbances: tuple[str, ...] = ()  # what they and any others met
    disturbed: bool = False  # some had to be kept


class Trial(Record):
    """What one fingerprint did on the GPU in one run. Samples beside a failure: it is flaky."""

    arch: str
    commit: str  # where it ran; later commits of the run share it while the fingerprint holds
    samples_ns: tuple[int, ...] = ()
    driver_registers: int | None = None
    failure: Failure | None = None
    baseline: Baseline | None = None
    health: Health | None = None

    @cached_property
    def nanoseconds(self) -> float:
        return middle_mean(self.samples_ns)


class Measurement(Record):
    """What one case showed at one commit on one runner."""

    case: str
    failure: Failure | None = None  # of its workload
    geometry: Geometry | None = None
    work: Work | None = None
    targets: tuple[Target, ...] = ()
    trial: Trial | None = None
    skipped: str | None = None  # why this runner did not time it or, with no targets, build it

    def target(self, arch: str) -> Target | None:
        return next((target for target in self.targets if target.arch == arch), None)

    def target_for(self, gpu: Gpu) -> Target | None:
        """The one that this GPU runs."""
        arch = native((target.arch for target in self.targets), gpu.arch)
        return self.target(arch) if arch else None

    @property
    def unseen(self) -> bool:
        """This runner could not build it, so it is neither sound nor broken here."""
        return bool(self.skipped) and not self.targets

    @property
    def timed(self) -> bool:
        return bool(self.trial and self.trial.samples_ns)

    @property
    def failures(self) -> list[Failure]:
        found = [
            self.failure,
            *(t.failure for t in self.targets),
            self.trial and self.trial.failure,
        ]
        return [failure for failure in found if failure]


class Stored(Record):
    """What every stored record says of its origin."""

    runner: Runner
    toolchain: Toolchain
    commit: Commit
    run: str
    written: datetime


class Snapshot(Stored):
    """Every measurement of one commit. With none, and nothing broken, it had no families."""

    architectures: tuple[str, ...]  # the project's setting at the time
    inputs: tuple[str, ...]  # the repository's files and folders that the result depends on
    broken_families: dict[str, Failure] = {}
    measurements: tuple[Measurement, ...] = ()
    shard: Shard = WHOLE  # it says nothing of the families of other shards

    @cached_property
    def cases(self) -> dict[str, Measurement]:
        return {measurement.case: measurement for measurement in self.measurements}

    @property
    def families(self) -> set[str]:
        """The broken ones too."""
        return {*map(family_of, self.cases), *self.broken_families}

    def native_target(self, measurement: Measurement) -> Target | None:
        """The one that this runner's GPU runs."""
        return measurement.target_for(self.runner.gpu) if self.runner.gpu else None

    @property
    def why_gpu_idle(self) -> str | None:
        """Set if it had cases for its GPU and could run none, as when the memory is taken."""
        if any(each.trial for each in self.measurements):
            return None
        own = filter(self.native_target, self.measurements)
        return next((each.skipped for each in own if each.skipped), None)


class Match(Record):
    """Two fingerprints of one case, run alternately. A round is (before, after) in nanoseconds."""

    case: str
    before: str
    after: str
    rounds: tuple[tuple[float, float], ...] = ()
    problem: str | None = None
    control: tuple[float, ...] = ()  # of a second copy of `before`, in each round
    among: int = 1  # the rematches that were played together with it
    looks: int = 1  # the points at which it could have stopped
    health: Health | None = None

    @cached_property
    def estimate(self) -> Estimate | None:
        return estimate(self.rounds, self.control, self.among * self.looks) if self.rounds else None

    @property
    def disturbed(self) -> bool:
        return bool(self.health and self.health.disturbed)


class Rematch(Stored):
    matches: tuple[Match, ...] = ()


class Cause(Record):
    """One difference between two binaries, as a sentence. See docs/explanations.md."""

    kind: str
    text: str
    weight: int = 0  # its claim to explain a slowdown, up to 100; or below 0, a speed-up


class MixRow(Record):
    """How many instructions of one class there are, before and after."""

    what: str
    whole: tuple[int, int]
    main_loop: tuple[int, int] | None = None


class Explanation(Record):
    """How one kernel differs across each of `changes`."""

    changes: tuple[Changed, ...] = ()
    kernel: str | None = None  # None: the launch or the launcher, which all kernels share
    causes: tuple[Cause, ...] = ()
    mix: tuple[MixRow, ...] = ()
    diff: str = ""


class Analysis(Stored):
    explanations: tuple[Explanation, ...] = ()


class Start(Stored):
    """The runner watches `commit` and all that follows it."""


class Finding(Record):
    """A judged change of one metric of one case."""

    key: str
    case: str
    kernel: str | None = None
    arch: str | None = None
    runner: str
    metric: Metric
    unit: str = ""
    commit: str
    base: str | None  # the commit of `before`; None if nothing earlier was measured
    before: float | None = None
    after: float | None = None
    verdict: Verdict
    regression: bool
    summary: str
    detail: str = ""
    resolved_by: str | None = None  # the later commit that fixed it or removed the case
    causes: tuple[str, ...] = ()  # the likeliest first
    mix: tuple[MixRow, ...] = ()
    sass_diff: str = ""
    interval: tuple[float, float] | None = None  # of `after` over `before`, from a rematch
    creep: tuple[tuple[str, float | None], ...] = ()  # its commits, each with its own ratio
    continues: str | None = None  # the key of the creep that this one makes worse

    @property
    def needs_a_gpu(self) -> bool:
        """If not, every runner with the same toolchain finds the same."""
        return self.metric == "throughput" or (self.metric == "status" and bool(self.kernel))

    @property
    def stands(self) -> bool:
        return self.regression and self.resolved_by is None


class Event(Record):
    """A change in a runner, and what it did. No commit is to blame."""

    runner: str
    run: str
    when: datetime
    changes: tuple[str, ...]  # empty where timings moved for no known reason
    effects: tuple[str, ...]
