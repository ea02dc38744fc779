"""Findings, their keys, and runner events. They are derived from the records, and not stored."""

from datetime import datetime
from typing import Literal

from kernelwatch.base.digest import digest
from kernelwatch.records.base import Record
from kernelwatch.records.counters import Profile
from kernelwatch.records.explanation import MixRow
from kernelwatch.records.measurement import FailureKind, Limit
from kernelwatch.records.metrics import METRICS, Metric

Verdict = Literal[
    "slower", "faster", "same", "inconclusive",  # throughput
    "worse", "better", "trade-off", "new-level",  # static metrics; new-level: the workload changed
    "broken", "intermittent",  # status
    "suspect",  # code that looks slower, where nothing timed it
    "revert",  # worse, but back at code from before a filed regression
    "added", "removed", "renamed", "retuned",  # kernels
]  # fmt: skip
Resolution = Literal["recovered", "no longer measured", "listed as known"]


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
    resolution: Resolution | None = None  # a removed kernel counts as no longer measured
    causes: tuple[str, ...] = ()  # the likeliest first
    mix: tuple[MixRow, ...] = ()
    sass_diff: str = ""
    interval: tuple[float, float] | None = None  # a rematch's bounds on `after` / `before`
    creep: tuple[tuple[str, float | None], ...] = ()  # a creep's commits, each with its ratio
    continues: str | None = None  # the key of the creep that this one makes worse
    failure_kind: FailureKind | None = None  # set where the metric is status
    hazard_code: str | None = None  # set where the metric is hazard
    occupancy: str = ""  # for a static metric: what happened to occupancy, in words
    limited_by: Limit | None = None  # for a static metric: what limits occupancy afterwards
    previous_kernel: str | None = None  # the kernel's name before, if it was renamed or retuned
    # The change is only listed now, but an earlier release filed it, so it may have an open issue.
    # `resolved_by` is then set as that release would have set it.
    filed_by_earlier_default: bool = False
    file: str | None = None  # with `line`, where the first cause that has a place shows
    line: int | None = None
    profile: Profile | None = None  # for a change of speed: what the hardware counters show

    @property
    def needs_a_gpu(self) -> bool:
        """Tell whether only a GPU shows it. If not, every runner with this toolchain finds it."""
        return METRICS[self.metric].needs_gpu or (self.metric == "status" and bool(self.kernel))

    @property
    def stands(self) -> bool:
        """Tell whether this is a regression that has not been fixed."""
        return self.regression and self.resolved_by is None

    def changed(self, **changes: object) -> "Finding":
        return self.model_copy(update=changes)


class Event(Record):
    """A change in a runner, such as a new driver, and its effects. No commit is at fault."""

    runner: str
    run: str
    when: datetime
    changes: tuple[str, ...]  # empty where timings moved for no known reason
    effects: tuple[str, ...]


def finding_key(case: str, what: str, before: str | None, after: str) -> str:
    """Return a key made from fingerprints and never a commit hash, so that a rebase keeps it.

    Issues store it, so how it is computed must never change.
    """
    return f"{digest(before)[:8]}-{digest(case, what, after)[:16]}"


def outcome_of(key: str) -> str:
    """Return the part of a key that is shared by all changes that arrive at the same code."""
    return key.partition("-")[2]


def origin_of(key: str) -> str:
    """Return the part of a key that is shared by all changes that start from the same code."""
    return key.partition("-")[0]
