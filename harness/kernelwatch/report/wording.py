"""Phrases that the terminal and the issues share."""

from collections.abc import Sequence

from kernelwatch.records import Finding

_GRAVITY = ("status", "hazard", "throughput", "spills", "registers", "occupancy")


def counted(count: int, noun: str) -> str:
    return (
        f"{count:,} {noun}"
        if count == 1
        else f"{count:,} {noun}{'es' * noun.endswith('ch') or 's'}"
    )


def printable(text: str) -> str:
    """One line, with no control characters for a terminal or a table to obey."""
    return "".join(each if each.isprintable() else " " for each in text)


def worst_first(findings: Sequence[Finding]) -> list[Finding]:
    def order(finding: Finding) -> tuple[int, float]:
        low, high = sorted((finding.before or 0, finding.after or 0))
        return _GRAVITY.index(finding.metric), -high / (low or 1)

    return sorted(findings, key=order)


def headline(findings: Sequence[Finding]) -> str:
    """The worst finding, and how many other cases have one."""
    worst = worst_first(findings)[0]
    where = f" on {worst.arch}" if worst.arch and worst.metric != "status" else ""
    others = len({finding.case for finding in findings}) - 1
    more = f", and {counted(others, 'more case')}" if others else ""
    return f"{worst.case}: {worst.summary}{where}{more}"
