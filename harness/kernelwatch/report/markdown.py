"""Markdown in which text from commits, manifests and compilers stays text."""

import re
from collections.abc import Sequence

from kernelwatch.records import Finding
from kernelwatch.report.why import by_first_cause, mix_table
from kernelwatch.report.wording import counted, printable

_MOST_ROWS = 30
_MOST_STORIES = 3  # told in full; each other gets its first cause
# No mention, reference, link or markup can be made of these.
_PLAIN_WORD = re.compile(r"\(?(?!www\.|GH-)[+-]?[A-Z0-9][A-Z0-9'/%,.-]*\)?|->", re.IGNORECASE)


def _fence(text: str, least: int) -> str:
    return "`" * max(least, 1 + max(map(len, re.findall("`+", text)), default=0))


def code(text: str) -> str:
    """Text from a commit, inert in Markdown."""
    text = printable(text)
    fence = _fence(text, 1)
    return f"{fence} {text} {fence}" if "`" in text else f"{fence}{text}{fence}"


def block(text: str, language: str = "text") -> str:
    lines = "\n".join(map(printable, text.splitlines()))
    return f"{_fence(text, 3)}{language}\n{lines}\n{_fence(text, 3)}"


def table(
    head: Sequence[str],
    rows: Sequence[Sequence[str]],
    most: int = _MOST_ROWS,
    command: str = "deliver",
) -> str:
    shown = [head, ["---"] * len(head), *rows[:most]]
    text = "\n".join("| " + " | ".join(c.replace("|", r"\|") for c in row) + " |" for row in shown)
    if (hidden := len(rows) - most) > 0:
        text += f"\n\n{hidden:,} more: see `kernelwatch {command} --json`."
    return text


def sentence(text: str) -> str:
    """It quotes names and paths from the commit, so a word that is not plain is set as code."""

    def inert(found: re.Match[str]) -> str:
        quoted, word = found.groups()
        return code(quoted) if quoted else word if _PLAIN_WORD.fullmatch(word) else code(word)

    # A word keeps its closing punctuation outside.
    return re.sub(r"`([^`]+)`|(\S*[^\s,;:.])", inert, printable(text))


def why(findings: Sequence[Finding], command: str = "deliver") -> list[str]:
    stories = by_first_cause(findings)
    parts = ["## Why"] if stories else []
    for worst, *alike in stories[:_MOST_STORIES]:
        others = f"; likewise {counted(len(alike), 'other build')}" if alike else ""
        parts.append(f"{code(worst.case)} on {worst.arch}: {sentence(worst.summary)}{others}.")
        parts.append("\n".join(f"{n}. {sentence(c)}" for n, c in enumerate(worst.causes, 1)))
        if worst.mix:
            parts.append(table(*mix_table(worst.mix)))
        if worst.sass_diff:
            parts.append(block(worst.sass_diff, "diff"))
    if rest := stories[_MOST_STORIES:]:
        rows = [[code(f.case), f.arch or "", sentence(f.causes[0])] for f, *_ in rest]
        parts.append(table(["case", "arch", "first cause"], rows, command=command))
    return parts
