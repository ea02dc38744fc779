"""The output of `detect`, and the part of `nightly`'s output about ordinary benchmarks."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from kernelwatch.base.grouping import grouped
from kernelwatch.base.text import counted
from kernelwatch.records import Finding
from kernelwatch.report.summary import Rows
from kernelwatch.report.wording import headline

if TYPE_CHECKING:  # a nightly with no ordinary benchmarks must not wait for these imports
    from kernelwatch.records.series import BenchmarkHistory, FailedBenchmark
    from kernelwatch.verdict.series_steps import StepFinding

_PREFIXES = {
    "seconds": ((1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")),
    "bytes": ((1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1, "B")),
}


@dataclass(frozen=True)
class Detection:
    history: BenchmarkHistory
    steps: Sequence[StepFinding]
    subjects: Mapping[str, str]
    kernels: Sequence[Finding] = ()
    recorded: int = 0  # the number of commits with kernelwatch's own records
    ran_at: Sequence[str] = ()  # the commits whose ordinary benchmarks were run just now
    reasons: Mapping[str, str] = field(default_factory=dict)  # why each failed benchmark failed
    accepted: Sequence[Finding] = ()  # accepted regressions, which `kernels` leaves out

    @property
    def stands(self) -> bool:
        return any(s.regression for s in self.steps) or any(f.stands for f in self.kernels)

    def steps_in(self, state: str) -> list[StepFinding]:
        """Return the steps that are in this state. See `_state`."""
        return [step for step in self.steps if _state(step) == state]

    def reason(self, failed: FailedBenchmark) -> str | None:
        return self.reasons.get(failed.case.partition("(")[0])


def detection_json(result: Detection) -> dict[str, object]:
    """Return the JSON. Like the exit status, `regression` counts only those that stand."""
    kernels = [finding.changed(regression=finding.stands) for finding in result.kernels]
    kernels += (finding.changed(regression=False) for finding in result.accepted)
    return {
        "findings": [*kernels, *result.steps],
        "accepted": [finding.key for finding in result.accepted],
        "failures": [{**vars(f), "reason": result.reason(f)} for f in result.history.failed],
        "series": len(result.history.series),
        "order": "git" if result.history.by_git else "date",
    }


def detection_rows(result: Detection) -> Rows:
    history, read = result.history, []
    if result.recorded:
        read.append(f"the kernels' records of {counted(result.recorded, 'commit')}")
    if history.series:
        machines = counted(len({s.setting.machine for s in history.series}), "machine")
        order = "in git's order" if history.by_git else "by date, as git here does not have them"
        commits = counted(history.measured, "commit")
        read.append(f"{len(history.series):,} series on {machines}; {commits}, {order}")
        stepped = {(step.runner, step.case) for step in result.steps}
        flat = (s for s in history.series if (s.setting.machine, s.case) not in stepped)
        if short := sum(series.is_short for series in flat):
            read.append(f"{short:,} of the series have too few results to tell a step from noise")
    if history.off_mainline:
        left_out = counted(history.off_mainline, "commit")
        read.append(f"left out: {left_out} off the first-parent line of HEAD")
    standing = _kernel_lines([f for f in result.kernels if f.stands], result.subjects, 4)
    standing += _step_lines(result.steps_in("stands"), result, commits=5, cases=3)
    ended = (f for f in result.kernels if f.regression and not f.stands)
    by_end = grouped(ended, lambda finding: finding.resolution or "recovered")

    def lines(findings: Sequence[Finding], state: str) -> list[str]:
        steps = _step_lines(result.steps_in(state), result)
        return _kernel_lines(findings, result.subjects, 2) + steps

    return [
        ("Read", read),
        ("Regressions", standing or ["none stands"]),
        ("Inconclusive", _step_lines(result.steps_in("inconclusive"), result)),
        ("Accepted", lines([*result.accepted, *by_end.get("listed as known", ())], "accepted")),
        ("Recovered", lines(by_end.get("recovered", ()), "recovered")),
        ("Superseded", lines(by_end.get("no longer measured", ()), "no longer measured")),
        ("Improved", _step_lines(result.steps_in("improved"), result)),
        ("Failing", _failure_lines(result)),
    ]


def benchmarks_json(result: Detection | None) -> dict[str, object]:
    return {"benchmarks": result and {"commits": result.ran_at, **detection_json(result)}}


def benchmarks_rows(result: Detection | None) -> Rows:
    """Return `nightly`'s rows. Steps that stand are always shown, as many are found late."""
    if not result:
        return []
    ran = (
        f"run at {counted(len(result.ran_at), 'commit')}" if result.ran_at else "nothing new to run"
    )
    worse, maybe = result.steps_in("stands"), result.steps_in("inconclusive")
    better = [step for step in result.steps_in("improved") if step.commit in result.ran_at]
    quiet = "" if worse or maybe else "; no step for the worse stands"
    return [
        ("Benchmarks", [f"{len(result.history.series):,} series, {ran}{quiet}"]),
        ("  worse", _step_lines(worse, result, commits=3, cases=2)),
        ("  maybe", _step_lines(maybe, result)),
        ("  better", _step_lines(better, result)),
        ("  failing", _failure_lines(result)),
    ]


def _state(step: StepFinding) -> str:
    """Return "stands", "inconclusive", "improved", "accepted", or how the step was resolved."""
    if step.accepted:
        return "accepted"
    if step.regression:
        return "stands"
    return step.resolution or ("inconclusive" if step.verdict == "inconclusive" else "improved")


def step_size(step: StepFinding) -> float:
    """Return the size of a step on a log scale, where a doubling and a halving count alike."""
    return abs(math.log(step.after / step.before)) if step.after * step.before > 0 else math.inf


def _step_lines(
    steps: Sequence[StepFinding], result: Detection, commits: int = 2, cases: int = 1
) -> list[str]:
    """Describe the largest steps: at most `commits` commits, with `cases` cases for each."""
    groups = list(grouped(sorted(steps, key=step_size, reverse=True), lambda s: s.commit).values())
    settings = {series.setting for series in result.history.series}
    machines = len({setting.machine for setting in settings})
    environments = len({(setting.machine, setting.environment) for setting in settings})
    lines = []
    for group in groups[:commits]:
        lines.append(_where(group, result.subjects))
        shown, rest = group[:cases], group[cases:]
        for step in shown:
            on = [step.runner] if machines > 1 else []
            if environments > machines:
                on.append(step.environment)
            lines.append(f"  {_what(step)} on {', '.join(on)}" if on else f"  {_what(step)}")
            if rest and step is shown[-1]:
                lines[-1] += f", and {len(rest):,} more"
            lines += _sampling_lines(step)
        if resampled := sum(map(_may_be_sampling, rest)):
            lines.append(f"    asv's sampling changed in {resampled:,} of those not shown")
    if hidden := groups[commits:]:
        count = counted(sum(map(len, hidden)), "smaller step")
        lines.append(f"and {count} at {counted(len(hidden), 'commit')}; --json has all")
    return lines


def _may_be_sampling(step: StepFinding) -> bool:
    """Return whether asv's sampling changed at the step by more than the new time explains."""
    return any(not change.follows_time for change in step.sampling)


def _sampling_lines(step: StepFinding) -> list[str]:
    if not step.sampling:
        return []
    changes = ", ".join(f"{c.name} {c.before:,} -> {c.after:,}" for c in step.sampling)
    if _may_be_sampling(step):
        return [f"    asv's sampling changed too, which may be the cause: {changes}"]
    return [f"    asv's sampling changed to suit the new time: {changes}"]


def _where(group: Sequence[StepFinding], subjects: Mapping[str, str]) -> str:
    """Name the commit or range of a step, by the series that locates it most exactly."""
    step = min(group, key=lambda s: (s.range != (s.base, s.commit), s.commits_in_range or 0))
    if step.commits_in_range == 1:
        return f"{step.commit[:8]} {subjects[step.commit][:70]}"
    span = "..".join(commit[:8] for commit in step.range)
    count = f" ({step.commits_in_range:,} commits)" if step.commits_in_range else ""
    guess = "" if step.range == (step.base, step.commit) else f", likeliest at {step.commit[:8]}"
    return f"in {span}{count}{guess}"


def _what(step: StepFinding) -> str:
    until = f", until {step.resolved_by[:8]}" if step.resolved_by else ""
    return f"{_change(step)}{_short(step.case)}: {_levels(step)}{until}"


def step_summary(step: StepFinding) -> str:
    """Return, for example, "time +25% (4 -> 5 ms)"."""
    return f"{step.metric} {_change(step)}({_levels(step)})"


def _levels(step: StepFinding) -> str:
    largest = max(abs(step.before), abs(step.after))
    plain = 1, "" if step.unit == "unit" else step.unit
    scale, unit = next((p for p in _PREFIXES.get(step.unit, ()) if largest >= p[0]), plain)
    return f"{_figure(step.before / scale)} -> {_figure(step.after / scale)} {unit}".rstrip()


def _change(step: StepFinding) -> str:
    if 9 <= step.change < math.inf:
        return f"{1 + step.change:,.0f}x "
    digits = 1 if abs(step.change) < 0.1 else 0
    return f"{step.change:+,.{digits}%} " if math.isfinite(step.change) else ""


def _short(case: str) -> str:
    """Shorten a long case name, keeping the last parameters, which vary most."""
    if len(case) <= 64:
        return case
    name, bracket, values = case.partition("(")
    values = values if len(values) <= 32 else f"...{values[-29:]}"
    return f"{'.'.join(name.split('.')[-2:])}{bracket}{values}"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"


def _kernel_lines(findings: Sequence[Finding], subjects: Mapping[str, str], most: int) -> list[str]:
    groups = grouped(reversed(findings), lambda finding: finding.commit)
    lines = []
    for commit, group in list(groups.items())[:most]:
        lines += [f"{commit[:8]} {subjects[commit][:70]}", f"  {headline(group)}"]
    if len(groups) > most:
        lines.append(f"and {counted(len(groups) - most, 'earlier commit')}; --json has all")
    return lines


def _failure_lines(result: Detection) -> list[str]:
    """Return one line for each failing benchmark, whatever its parameters."""
    groups = grouped(result.history.failed, lambda failed: failed.case.partition("(")[0])
    lines = []
    for name, (first, *rest) in list(groups.items())[:3]:
        what = f"{name} ({len(rest) + 1} cases)" if rest else _short(first.case)
        reason = result.reason(first)
        lines.append(f"{what} at {first.commit[:8]}{f': {reason}' if reason else ''}")
    if len(groups) > 3:
        lines.append(f"and {counted(len(groups) - 3, 'more benchmark')}")
    return lines
