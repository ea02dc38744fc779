"""Which commits a run is responsible for."""

from collections.abc import Sequence
from dataclasses import dataclass

from kernelwatch.errors import InputError
from kernelwatch.git import Repository
from kernelwatch.records import Commit, Start

FIRST_RUN_COMMITS = 10


@dataclass(frozen=True)
class Selection:
    line: list[Commit]  # the whole first-parent history, up to the newest of `commits`
    commits: list[Commit]  # oldest first; the first is the baseline of the second
    moves_start: bool  # later nightlies watch everything from commits[0] on


def select(
    repository: Repository, starts: Sequence[Start], span: str | None, since: str | None
) -> Selection:
    if since:
        line, commits = _between(repository, since, "HEAD")
        return Selection(line, commits, moves_start=True)
    line = repository.history("HEAD")
    position = {commit.hash: index for index, commit in enumerate(line)}
    started = [position[each.commit.hash] for each in starts if each.commit.hash in position]
    if not span:
        first = started[-1] if started else -FIRST_RUN_COMMITS
        return Selection(line, line[first:], moves_start=not started)
    older, dots, newer = span.removesuffix("^!").partition("..")
    if newer.startswith("."):
        raise InputError(f"'{span}' has no single line of history.", "Use two dots: A..B.")
    if dots:
        own_line, commits = _between(repository, older or "HEAD", newer or "HEAD")
    else:
        own_line = repository.history(older)
        commits = own_line[-2:]
    return Selection(own_line, commits, moves_start=not started and commits[-1] == line[-1])


def _between(repository: Repository, older: str, newer: str) -> tuple[list[Commit], list[Commit]]:
    wanted = repository.between(older, newer)
    if not wanted and repository.resolve(older) != repository.resolve(newer):
        raise InputError(
            f"{older}..{newer} holds no commits, because {older} comes after {newer}.",
            "Name the older commit first.",
        )
    line = repository.history(newer)
    return line, line[-len(wanted) - 1 :]
