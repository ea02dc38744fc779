"""One commit's findings as the title and Markdown of an issue."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from kernelwatch.records import Commit, Finding, Snapshot
from kernelwatch.report.markdown import block, code, sentence, table, why
from kernelwatch.report.wording import counted, headline, of_baseline, printable, worst_first

__all__ = ["body", "code", "title"]
_MOST_FAULTS = 5
_MOST_NAMES = 4


def _some(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - _MOST_NAMES} more" if len(distinct) > _MOST_NAMES else ""
    return ", ".join(map(code, distinct[:_MOST_NAMES])) + more


def title(commit: Commit, regressions: Sequence[Finding]) -> str:
    worst = worst_first(regressions)[0]
    blame = commit.short if worst.base == commit.parent else f"seen at {commit.short}"
    blame = f"a creep, up to {commit.short}" if worst.creep else blame
    return printable(f"{headline(regressions)[:225]} ({blame})")


def body(
    commit: Commit,
    regressions: Sequence[Finding],
    context: Sequence[Finding],
    snapshots: Sequence[Snapshot],
    subjects: Mapping[str, str] | None = None,
) -> str:
    """`context` is every finding of the commit, and `snapshots` every measurement of it."""
    ordered = worst_first(regressions)
    parts = [f"Commit `{commit.hash}` by {code(commit.author)}: {code(commit.subject)}"]
    if any(each.base is None for each in ordered) and commit.parent:
        parts.append("No earlier commit was measured the same way, so the cause may be older.")
    steps = (each for each in ordered if not each.creep)
    if bases := {each.base[:8] for each in steps if each.base and each.base != commit.parent}:
        parts.append(
            f"Some cases were broken or not measured after {_some(sorted(bases))}, and are "
            "compared with it: the cause is this commit or one of those between."
        )
    parts += _creep([each for each in ordered if each.creep], subjects or {})
    parts += why(ordered)
    parts += _faults([each for each in ordered if each.metric in ("status", "hazard")])
    if slower := [each for each in ordered if each.metric == "throughput"]:
        rows = [[code(f.case), f.runner, f.summary, f.detail] for f in slower]
        head = ["case", "runner", "change", "rematch"]
        if any(shares := [_share(each, snapshots) for each in slower]):
            head.append("% of baseline")
            rows = [[*row, share] for row, share in zip(rows, shares, strict=True)]
        parts += ["## Throughput", table(head, rows)]
    if static := [f for f in ordered if f.metric in ("registers", "occupancy", "spills")]:
        parts += ["## Registers, occupancy and spills", _static(static, context)]
    parts += ["## Measured on", _runners(snapshots)]
    if (worst := ordered[0]).base:
        command = f"asv compare --machine {worst.runner} {worst.base[:8]} {commit.short}"
        parts += ["To see every case at both commits:", f"```sh\n{command}\n```"]
    return "\n\n".join(parts) + "\n"


def _creep(creeps: Sequence[Finding], subjects: Mapping[str, str]) -> list[str]:
    if not creeps:
        return []
    worst = creeps[0]
    rows = [
        [
            f"`{commit[:8]}`",
            code(subjects.get(commit) or "?"),
            f"{ratio - 1:+.2%}" if ratio else "?",
        ]
        for commit, ratio in sorted(worst.creep, key=lambda step: step[1] or 1)
    ]
    return [
        "## A creep",
        f"No one commit is to blame. {code(worst.case)} was rematched against its best accepted "
        f"level, at `{(worst.base or '')[:8]}`. These commits changed it since, the worst first:",
        table(["commit", "subject", "throughput against its parent"], rows),
    ]


def _share(finding: Finding, snapshots: Sequence[Snapshot]) -> str:
    for snapshot in reversed(snapshots):
        case = snapshot.cases.get(finding.case) if snapshot.runner.id == finding.runner else None
        if case and case.trial and case.trial.baseline:
            return of_baseline(case.trial.baseline)
    return ""


def _faults(faults: Sequence[Finding]) -> list[str]:
    alike = defaultdict(list)
    for finding in faults:
        alike[finding.summary, finding.detail].append(finding)
    parts = []
    for (summary, detail), group in list(alike.items())[:_MOST_FAULTS]:
        archs = _some(each.arch for each in group if each.arch)
        where = _some(each.case for each in group) + (f" on {archs}" if archs else "")
        parts += [f"## {summary.capitalize()}", where, block(detail)]
    if len(alike) > _MOST_FAULTS:
        more = counted(len(alike) - _MOST_FAULTS, "more fault")
        parts.append(f"{more}: see `kernelwatch deliver --json`.")
    return parts


def _static(findings: Sequence[Finding], context: Sequence[Finding]) -> str:
    """A row for each case and architecture. Registers alone prove no harm, so time is shown."""
    own = (each for each in context if each.metric == "throughput" and not each.creep)
    speeds = {(each.case, each.arch): each.summary for each in own}
    alike = defaultdict(list)
    for finding in findings:
        alike[finding.case, finding.arch].append(finding)
    rows = [
        [
            code(case),
            arch or "",
            sentence(", ".join(f.summary for f in group if f.metric != "occupancy") or "none"),
            group[0].detail.removeprefix("occupancy "),
            speeds.get((case, arch), "not measured"),
        ]
        for (case, arch), group in alike.items()
    ]
    return table(["case", "arch", "rise", "occupancy", "time"], rows)


def _runners(snapshots: Sequence[Snapshot]) -> str:
    lines = []
    for snapshot in {each.runner.id: each for each in snapshots}.values():
        gpu = snapshot.runner.gpu
        card = f"{gpu.model}, driver {gpu.driver}" if gpu else "no GPU, so timing was not measured"
        lines.append(f"- {code(snapshot.runner.id)}: {card}; {snapshot.toolchain}")
    return "\n".join(lines)
