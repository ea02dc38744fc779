"""One commit's findings as the title and Markdown of an issue."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from kernelwatch.records import Commit, Finding, Snapshot
from kernelwatch.report.why import by_first_cause, mix_table
from kernelwatch.report.wording import counted, headline, of_baseline, printable, worst_first

_MOST_ROWS = 30
_MOST_FAULTS = 5
_MOST_NAMES = 4
_MOST_STORIES = 3  # told in full; each other gets its first cause
# No mention, reference, link or markup can be made of these.
_PLAIN_WORD = re.compile(r"\(?(?!www\.|GH-)[A-Z0-9][A-Z0-9'/%,.-]*\)?|->", re.IGNORECASE)


def _fence(text: str, least: int) -> str:
    return "`" * max(least, 1 + max(map(len, re.findall("`+", text)), default=0))


def code(text: str) -> str:
    """Text from a commit, inert in Markdown."""
    text = printable(text)
    fence = _fence(text, 1)
    return f"{fence} {text} {fence}" if "`" in text else f"{fence}{text}{fence}"


def _block(text: str, language: str = "text") -> str:
    lines = "\n".join(map(printable, text.splitlines()))
    return f"{_fence(text, 3)}{language}\n{lines}\n{_fence(text, 3)}"


def _table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    shown = [head, ["---"] * len(head), *rows[:_MOST_ROWS]]
    text = "\n".join("| " + " | ".join(c.replace("|", r"\|") for c in row) + " |" for row in shown)
    hidden = len(rows) - _MOST_ROWS
    return f"{text}\n\n{hidden:,} more: see `kernelwatch deliver --json`." if hidden > 0 else text


def _some(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - _MOST_NAMES} more" if len(distinct) > _MOST_NAMES else ""
    return ", ".join(map(code, distinct[:_MOST_NAMES])) + more


def title(commit: Commit, regressions: Sequence[Finding]) -> str:
    worst = worst_first(regressions)[0]
    blame = commit.short if worst.base == commit.parent else f"seen at {commit.short}"
    return printable(f"{headline(regressions)[:230]} ({blame})")


def body(
    commit: Commit,
    regressions: Sequence[Finding],
    context: Sequence[Finding],
    snapshots: Sequence[Snapshot],
) -> str:
    """`context` is every finding of the commit, and `snapshots` every measurement of it."""
    ordered = worst_first(regressions)
    parts = [f"Commit `{commit.hash}` by {code(commit.author)}: {code(commit.subject)}"]
    if any(each.base is None for each in ordered) and commit.parent:
        parts.append("No earlier commit was measured the same way, so the cause may be older.")
    if bases := {each.base[:8] for each in ordered if each.base and each.base != commit.parent}:
        parts.append(
            f"Some cases were broken after {_some(sorted(bases))}, and are compared with it: "
            "the cause is this commit or one of those between."
        )
    parts += _why(ordered)
    parts += _faults([each for each in ordered if each.metric in ("status", "hazard")])
    if slower := [each for each in ordered if each.metric == "throughput"]:
        rows = [[code(f.case), f.runner, f.summary, f.detail] for f in slower]
        head = ["case", "runner", "change", "rematch"]
        if any(shares := [_share(each, snapshots) for each in slower]):
            head.append("% of baseline")
            rows = [[*row, share] for row, share in zip(rows, shares, strict=True)]
        parts += ["## Throughput", _table(head, rows)]
    if static := [f for f in ordered if f.metric in ("registers", "occupancy", "spills")]:
        parts += ["## Registers, occupancy and spills", _static(static, context)]
    parts += ["## Measured on", _runners(snapshots)]
    if (worst := ordered[0]).base:
        command = f"asv compare --machine {worst.runner} {worst.base[:8]} {commit.short}"
        parts += ["To see every case at both commits:", f"```sh\n{command}\n```"]
    return "\n\n".join(parts) + "\n"


def _sentence(text: str) -> str:
    """It quotes names and paths from the commit, so a word that is not plain is set as code."""

    def inert(found: re.Match[str]) -> str:
        quoted, word = found.groups()
        return code(quoted) if quoted else word if _PLAIN_WORD.fullmatch(word) else code(word)

    # A word keeps its closing punctuation outside.
    return re.sub(r"`([^`]+)`|(\S*[^\s,;:.])", inert, printable(text))


def _why(findings: Sequence[Finding]) -> list[str]:
    stories = by_first_cause(findings)
    parts = ["## Why"] if stories else []
    for worst, *alike in stories[:_MOST_STORIES]:
        others = f"; likewise {counted(len(alike), 'other build')}" if alike else ""
        parts.append(f"{code(worst.case)} on {worst.arch}: {_sentence(worst.summary)}{others}.")
        parts.append("\n".join(f"{n}. {_sentence(c)}" for n, c in enumerate(worst.causes, 1)))
        if worst.mix:
            parts.append(_table(*mix_table(worst.mix)))
        if worst.sass_diff:
            parts.append(_block(worst.sass_diff, "diff"))
    if rest := stories[_MOST_STORIES:]:
        rows = [[code(f.case), f.arch or "", _sentence(f.causes[0])] for f, *_ in rest]
        parts.append(_table(["case", "arch", "first cause"], rows))
    return parts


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
        parts += [f"## {summary.capitalize()}", where, _block(detail)]
    if len(alike) > _MOST_FAULTS:
        more = counted(len(alike) - _MOST_FAULTS, "more fault")
        parts.append(f"{more}: see `kernelwatch deliver --json`.")
    return parts


def _static(findings: Sequence[Finding], context: Sequence[Finding]) -> str:
    """A row for each case and architecture. Registers alone prove no harm, so time is shown."""
    speeds = {(f.case, f.arch): f.summary for f in context if f.metric == "throughput"}
    alike = defaultdict(list)
    for finding in findings:
        alike[finding.case, finding.arch].append(finding)
    rows = [
        [
            code(case),
            arch or "",
            _sentence(", ".join(f.summary for f in group if f.metric != "occupancy") or "none"),
            group[0].detail.removeprefix("occupancy "),
            speeds.get((case, arch), "not measured"),
        ]
        for (case, arch), group in alike.items()
    ]
    return _table(["case", "arch", "rise", "occupancy", "time"], rows)


def _runners(snapshots: Sequence[Snapshot]) -> str:
    lines = []
    for snapshot in {each.runner.id: each for each in snapshots}.values():
        gpu = snapshot.runner.gpu
        card = f"{gpu.model}, driver {gpu.driver}" if gpu else "no GPU, so timing was not measured"
        lines.append(f"- {code(snapshot.runner.id)}: {card}; {snapshot.toolchain}")
    return "\n".join(lines)
