"""The summary that a command prints last: a few labelled lines, to be read in ten seconds."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kernelwatch.base.grouping import grouped
from kernelwatch.base.text import counted, printable
from kernelwatch.records import Commit, Event, Finding, Health, Record, Runner, Snapshot, Toolchain
from kernelwatch.records.case_ids import family_of
from kernelwatch.report.explanation import NOTABLE, by_first_cause
from kernelwatch.report.kernel_list import kernel_lines, retuning
from kernelwatch.report.runner import event_lines, health_rows
from kernelwatch.report.wording import baseline_text, compilers_text, headline, worst_first
from kernelwatch.verdict.judge import Judgement

_MOST_LINES = 8
_MOST_LISTED = 2  # in each commit, of each kind: added, removed, renamed and retuned
# The label of each verdict that is not a regression, in the order of the summary's rows.
_LABELS = {
    "revert": "Reverts",
    "suspect": "Suspects",
    "trade-off": "Trade-offs",
    "inconclusive": "Inconclusive",
    "new-level": "New levels",
    "faster": "Improved",
    "better": "Improved",
    "worse": "Minor",
}
Rows = list[tuple[str, list[str]]]  # each label with its lines; one with no lines is not printed


@dataclass(frozen=True)
class RunReport:
    runner: Runner
    toolchain: Toolchain
    why_no_gpu: str | None
    new_commits: tuple[Commit, ...]
    newest: Snapshot
    judgement: Judgement  # covers the whole history
    findings: tuple[Finding, ...]  # only for the commits that this run measured or rematched
    subjects: Mapping[str, str]
    uncommitted: bool
    events: tuple[Event, ...] = ()
    healths: tuple[Health, ...] = ()  # one for each timing and rematch
    parents: Mapping[str, str | None] = field(default_factory=dict)


class IssueLine(Record):
    action: str
    number: int
    title: str
    commit: str | None
    address: str
    text: str | None = None  # what a dry run would write


def short_path(path: str | os.PathLike[str]) -> str:
    """Return the path relative to the current directory, if it lies inside it."""
    relative = os.path.relpath(path)
    return os.fspath(path) if relative.startswith("..") else relative


def render(rows: Rows) -> str:
    return "\n".join(
        f"{'' if index else label:<13}{printable(line)}"
        for label, lines in rows
        for index, line in enumerate(lines)
    )


def run_rows(report: RunReport) -> Rows:
    compilers = compilers_text(report.newest.measurements)
    rows: Rows = [
        ("Runner", [f"{report.runner.id}, {compilers}" if compilers else report.runner.id]),
        ("Commits", [_commits(report)]),
        ("Cases", _cases(report)),
        ("Timing", [_timing(report)]),
        *health_rows(report.healths),
        ("Runner event", [line for event in report.events for line in event_lines(event)]),
        ("Best", _best(report.newest)),
    ]
    groups = _by_label(report.findings)
    regressions = _by_commit(groups.get("Regressions", []), report, _verdict_lines)
    if not regressions and report.new_commits:
        regressions = ["none in the new commits"]
    rows.append(("Regressions", regressions))
    for label in dict.fromkeys(["Fixed since", "Known since", *_LABELS.values(), "Retuned"]):
        rows.append((label, _by_commit(groups.get(label, []), report, _verdict_lines)))
    kernels = [finding for finding in report.findings if finding.metric == "kernels"]
    rows.append(("Kernels", _by_commit(kernels, report, _kernel_lines)))
    return rows


def issue_rows(issues: Sequence[IssueLine]) -> Rows:
    lines = []
    for issue in sorted(issues, key=lambda issue: issue.action == "still open"):
        address = short_path(issue.address) if Path(issue.address).is_absolute() else issue.address
        lines.append(f"{issue.action} {address}: {issue.title}")
    return [("Issues", _capped(lines, "issue") or ["none open"])]


def dry_run_text(issues: Sequence[IssueLine]) -> str:
    written = (issue for issue in issues if issue.text)
    return "".join(f"==> {i.action} {i.address}: {i.title}\n\n{i.text}\n\n" for i in written)


def _commits(report: RunReport) -> str:
    new = report.new_commits
    if not new:
        return f"none new; the newest is {report.newest.commit.short}"
    span = new[0].short if len(new) == 1 else f"{new[0].short} to {new[-1].short}"
    return f"{len(new)} new: {span}"


def _cases(report: RunReport) -> list[str]:
    newest = report.newest
    archs = dict.fromkeys(t.arch for case in newest.measurements for t in case.targets)
    line = f"{len(newest.measurements)} at {newest.commit.short}"
    if archs:
        line += f", on {', '.join(archs)}"
    if failing := sum(1 for case in newest.measurements if case.failures):
        line += f"; {failing} failing"
    if newest.broken_families:
        by_kind = grouped(newest.broken_families.items(), lambda item: item[1].kind == "manifest")
        for is_manifest, broken in by_kind.items():
            families = ", ".join(family for family, _ in broken)
            line += (
                f"; cannot read the manifest of {families}"
                if is_manifest
                else f"; the command of {families} fails"
            )
    elif not newest.measurements and newest.shard.count > 1:
        line += f": shard {newest.shard} has no family"
    elif not newest.measurements:
        line += ": it has no kernels/<family>/kernel.yaml"
    notes = ["uncommitted changes in kernels/ were not measured"] if report.uncommitted else []
    if unbuilt := [case for case in newest.measurements if case.unbuilt]:
        families = ", ".join(dict.fromkeys(family_of(case.case) for case in unbuilt))
        notes.append(f"{len(unbuilt)} skipped, of {families}: {unbuilt[0].skipped}")
    return [line, *notes]


def _timing(report: RunReport) -> str:
    if not (gpu := report.runner.gpu):
        return f"not measured: {report.why_no_gpu}"
    measurements = report.newest.measurements
    line = f"{counted(sum(case.timed for case in measurements), 'case')} timed on the {gpu.model}"
    if static := sum(1 for case in measurements if case.targets and not case.work):
        line += f"; {static} with no workload"
    if skipped := [case for case in measurements if case.skipped and not case.unbuilt]:
        line += f"; {len(skipped)} skipped ({skipped[0].case}: {skipped[0].skipped})"
    return line


def _best(snapshot: Snapshot) -> list[str]:
    """Describe the case with the highest throughput in each family that has a baseline."""
    timed = defaultdict(list)
    for case in snapshot.measurements:
        if case.work and case.trial and case.trial.samples_ns and case.trial.baseline:
            rate = case.work.throughput(case.trial.nanoseconds)
            text = f"{case.case}: {rate:.4g} {case.work.unit}, {baseline_text(case.trial.baseline)}"
            timed[family_of(case.case)].append((rate, text))
    return _capped([max(cases)[1] for cases in timed.values()], "case")


def _by_label(findings: Sequence[Finding]) -> dict[str | None, list[Finding]]:
    is_retuning = retuning(findings)
    suspects = {(f.commit, f.case, f.kernel) for f in findings if f.verdict == "suspect"}

    def label(f: Finding) -> str | None:
        if f.resolution == "listed as known":
            return "Known since"
        if f.regression:
            return "Regressions" if f.stands else "Fixed since"
        if f.verdict == "better" and (f.commit, f.case, f.kernel) in suspects:
            return None
        return "Retuned" if is_retuning(f) else _LABELS.get(f.verdict)

    return grouped(findings, label)


def _by_commit(
    findings: Iterable[Finding],
    report: RunReport,
    describe: Callable[[list[Finding], RunReport], list[str]],
) -> list[str]:
    """Return a few lines for each of the newest commits among the findings."""
    newest_first = list(grouped(findings, lambda finding: finding.commit).items())[::-1]
    lines = []
    for commit, group in newest_first[: _MOST_LINES // 2]:
        lines.append(f"{commit[:8]} {report.subjects[commit][:70]}")
        lines += (f"  {line}" for line in describe(group, report))
    if (hidden := len(newest_first) - _MOST_LINES // 2) > 0:
        lines.append(f"and {counted(hidden, 'earlier commit')}")
    return lines


def _verdict_lines(findings: list[Finding], report: RunReport) -> list[str]:
    lines, worst = [headline(findings)], worst_first(findings)[0]
    base, commit = worst.base, worst.commit
    if base and not worst.creep and base != report.parents.get(commit, base):
        span = f"{base[:8]}..{commit[:8]}"
        lines.append(f"somewhere in {span}: the commits between are broken or unmeasured")
    if worst.verdict == "inconclusive" and worst.detail:
        lines.append(worst.detail.splitlines()[0])
    if worst.verdict == "revert":
        lines.append("not filed: the code is back to what it was before a regression")
    notable = [f for f in findings if f.regression or f.verdict in NOTABLE]
    if explained := by_first_cause(notable):
        lines.append(f"why: {explained[0][0].causes[0]}")
    return lines


def _kernel_lines(findings: list[Finding], _: RunReport) -> list[str]:
    return kernel_lines(findings, _MOST_LISTED)


def _capped(lines: list[str], noun: str) -> list[str]:
    hidden = len(lines) - _MOST_LINES
    return [*lines[:_MOST_LINES], f"and {counted(hidden, f'more {noun}')}"] if hidden > 0 else lines
