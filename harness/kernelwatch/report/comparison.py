"""What `compare` prints."""

from collections.abc import Iterator
from dataclasses import dataclass

from tabulate import tabulate

from kernelwatch.records import Finding, Measurement, Snapshot, Target
from kernelwatch.report.why import WORTH_TELLING, as_text, by_first_cause
from kernelwatch.report.wording import counted, headline, of_baseline, printable, worst_first

_MOST_STORIES = 3  # told in full; each other gets its first cause


@dataclass(frozen=True)
class Comparison:
    before: Snapshot
    after: Snapshot
    is_working_tree: bool
    why_no_gpu: str | None
    findings: tuple[Finding, ...]

    @property
    def regressions(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.regression]


def comparison_text(comparison: Comparison) -> str:
    before, after = comparison.before, comparison.after
    newer = "The working tree" if comparison.is_working_tree else after.commit.short
    title = f"{newer} against {before.commit.short}, on {after.runner.id}"
    if comparison.why_no_gpu:
        title += f"\nTiming was not measured: {comparison.why_no_gpu}"
    rows = list(_rows(comparison))
    head = ["case", "arch", "registers", "spill bytes", "warps/SM", "throughput", "verdict"]
    parts = [title]
    if rows:
        parts.append(tabulate(rows, head, disable_numparse=True))
    parts += _stories(comparison)
    listed = {row[0] for row in rows}
    unseen = [each for each in after.measurements if each.unseen]
    same = len(after.cases.keys() - listed) - len(unseen)
    guilty = len({each.case for each in comparison.regressions})
    ending = f"{counted(guilty, 'case')} regressed" if guilty else "No regression"
    ending += f"; {len(listed)} listed, {same} unchanged"
    if unseen:
        ending += f", {len(unseen)} skipped: {unseen[0].skipped}"
    return "\n\n".join([*parts, f"{ending}."])


def _rows(comparison: Comparison) -> Iterator[list[str]]:
    before, after = comparison.before.cases, comparison.after.cases
    for case in sorted(before.keys() | after.keys()):
        old, new = before.get(case), after.get(case)
        findings = [each for each in comparison.findings if each.case == case]
        if new is None or new.failure:
            broken = "REGRESSION: broken workload" if findings else "still broken"
            yield [case, "", "", "", "", "", "removed" if new is None else broken]
            continue
        for target in new.targets:
            was = old.target(target.arch) if old else None
            if was != target or target.failure:
                own = [each for each in findings if each.arch == target.arch]
                speed = _speed(new, target, own)
                yield [
                    case,
                    target.arch,
                    *_statics(was, target),
                    speed,
                    _verdict(was, target, new, own),
                ]


def _statics(old: Target | None, new: Target) -> list[str]:
    """Of a library, its worst kernel's."""
    sides = [
        (
            max(kernel.registers for kernel in target.kernels),
            max(kernel.spill_bytes for kernel in target.kernels),
            min(kernel.occupancy.warps_per_sm for kernel in target.kernels),
        )
        for target in (old, new)
        if target and target.kernels and new.kernels
    ]
    cells = [" -> ".join(map(str, dict.fromkeys(each))) for each in zip(*sides, strict=True)]
    return cells or ["", "", ""]


def _speed(measurement: Measurement, target: Target, findings: list[Finding]) -> str:
    trial, work = measurement.trial, measurement.work
    if not (trial and work and trial.arch == target.arch and trial.samples_ns):
        return ""
    text = f"{work.throughput(trial.nanoseconds):.4g} {work.unit}"
    text = next((f.summary for f in findings if f.metric == "throughput" and f.before), text)
    return f"{text}, {of_baseline(trial.baseline)}" if trial.baseline else text


def _verdict(old: Target | None, new: Target, case: Measurement, findings: list[Finding]) -> str:
    if regressions := worst_first([each for each in findings if each.regression]):
        worst = regressions[0]
        return f"REGRESSION: {worst.summary if worst.verdict == 'broken' else worst.metric}"
    if new.failure or (case.trial and case.trial.arch == new.arch and case.trial.failure):
        return "still broken"
    if old is None or old.failure:
        return "new" if old is None else "mended"
    telling = [each for each in findings if each.verdict in ("trade-off", "suspect")]
    for first in telling or worst_first(findings):
        # Fewer registers are not yet a better kernel, so the metric is named.
        static = first.verdict in ("better", "worse")
        return (
            f"{first.verdict.replace('worse', 'minor')}: {first.metric}"
            if static
            else first.verdict
        )
    return "changed"


def _stories(comparison: Comparison) -> Iterator[str]:
    faults = {(f.summary, f.detail): f for f in comparison.regressions if f.metric == "status"}
    for fault in list(faults.values())[:_MOST_STORIES]:
        detail = "\n".join(map(printable, fault.detail.splitlines()))
        yield f"== {fault.case}: {fault.summary}\n{detail}"
    told = {each.case for each in comparison.regressions}
    others = [f for f in comparison.findings if f.case not in told and f.verdict in WORTH_TELLING]
    stories = by_first_cause(comparison.regressions) + by_first_cause(others)
    for at, group in enumerate(stories):
        worst = group[0]
        whole = as_text(worst.causes, worst.mix, worst.sass_diff)
        text = whole if at < _MOST_STORIES else as_text(worst.causes[:1], (), "")
        yield f"== Why {printable(headline(group))}\n{text}"
