"""Builds the notes on each commit: its findings, steps, fixes and code changes, in one form."""

import math
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, get_args

from kernelwatch.base.grouping import grouped
from kernelwatch.dashboard.benchmark_tracks import runner_names
from kernelwatch.dashboard.kernel_tracks import CodeChange
from kernelwatch.dashboard.source import Source, web_address
from kernelwatch.records import Explanation, Finding, MixRow
from kernelwatch.records.architectures import chip_of
from kernelwatch.records.counters import Profile
from kernelwatch.records.metrics import METRICS, RULES, STATIC_METRICS
from kernelwatch.report.counters import Table, counter_tables, counters_note
from kernelwatch.report.detection import step_size, step_summary
from kernelwatch.report.kernel_list import retuning
from kernelwatch.report.wording import severity, summary_with_kernel
from kernelwatch.tracker.issue_status import IssueStatus, IssueStatuses
from kernelwatch.tracker.ledger import Ledger
from kernelwatch.verdict.causes import by_change
from kernelwatch.verdict.series_steps import StepFinding

# The most severe state comes first. A regression is "fixed" by a later "fix", or is "gone" because
# a later commit "dropped" its kernel or case.
State = Literal[
    "open", "accepted", "fixed", "gone", "fix", "dropped", "improved", "revert", "trade-off",
    "suspect", "cleared", "inconclusive", "new-level", "retuned", "minor", "added", "removed",
    "renamed", "same", "edit",
]  # fmt: skip
STATES: tuple[State, ...] = get_args(State)
_OF_SPEED = ("slower", "faster")
_OF_VERDICT: dict[str, State] = {"faster": "improved", "better": "improved", "worse": "minor"}
_OF_VERDICT |= {state: state for state in STATES}


class Story(NamedTuple):
    """The explanation of a change, as a page shows it."""

    causes: tuple[str, ...]
    mix: tuple[MixRow, ...]
    diff: str
    limit: str = ""  # what limits the kernel, or why no counters were read
    tables: tuple[Table, ...] = ()


@dataclass(frozen=True, slots=True)
class Note:
    place: int
    case: str
    state: State
    metric: str
    summary: str = ""  # empty for a step, which the page describes from `before` and `after`
    runner: str | None = None  # None: it applies to every runner
    arch: str | None = None
    before: float | None = None
    after: float | None = None
    unit: str = ""
    detail: str = ""
    base: int | None = None
    ended: int | None = None  # the place of its fix
    undoes: int | None = None  # of a fix or a removal: the place of the regression
    range: tuple[int, int] | None = None  # the places between which a step lies
    creep: tuple[tuple[int, float | None], ...] = ()
    issue: Mapping[str, object] | None = None
    accepted: str | None = None
    kernel: str | None = None  # the one that it is about, or that a command's rematch judged
    was: str | None = None  # the kernel's name before, if it was renamed or retuned
    verdict: str = ""  # "slower" or "faster", for a change of speed
    ends: str = ""  # with `undoes`: the regression's summary
    # These three are not written to a page.
    story: Story | None = None
    severity: tuple[float, float] = (len(METRICS), 0)  # the worst is the least
    text: str = ""  # a step's summary, for the plain page

    def to_json(self) -> dict[str, object]:
        """Return the fields for a page, without the empty ones."""
        given = ((name, getattr(self, name)) for name in self.__slots__[:-3])
        return {name: value for name, value in given if value not in (None, "", ())}


def notes_by_place(source: Source, edits: Iterable[CodeChange]) -> dict[int, list[Note]]:
    """Return each commit's notes, the most severe first."""
    notes = _with_endings([*_of_findings(source), *_of_steps(source)])
    explained = {(note.place, note.case, note.arch) for note in notes if note.story}
    explanations = by_change(source.store.analyses)
    for place, arch, change in sorted(edits):
        if (place, change[0], arch) not in explained:
            story = _story(explanations.get(change, ()))
            notes.append(Note(place, change[0], "edit", "code", arch=arch, story=story))
    notes.sort(key=lambda note: (STATES.index(note.state), note.severity))
    return grouped(notes, lambda note: note.place)


def _story(parts: Sequence[Explanation]) -> Story | None:
    """Return the story of a code change that has no finding to rank its causes."""
    causes = sorted((c for part in parts for c in part.causes), key=lambda c: -abs(c.weight))
    shown = next((part for part in parts if part.diff), Explanation())
    texts = tuple(dict.fromkeys(cause.text for cause in causes))
    return Story(texts, shown.mix, shown.diff) if texts else None


def _story_of(finding: Finding, of_its_case: Profile | None) -> Story | None:
    profile = finding.profile or of_its_case
    counters = counters_note(profile), counter_tables(profile)
    return (
        Story(finding.causes, finding.mix, finding.sass_diff, *counters) if finding.causes else None
    )


def _state(finding: Finding, status: IssueStatus, harmed: Container[tuple[str, str]]) -> State:
    """Return a finding's state. A gain is minor within an allocation step, or if it cost speed."""
    if finding.verdict == "better":
        is_small = not RULES[finding.metric].harm(int(finding.before or 0), int(finding.after or 0))
        return "minor" if is_small or (finding.commit, finding.case) in harmed else "improved"
    if finding.resolution == "listed as known":
        return "accepted"
    if finding.regression and finding.resolved_by:
        return "gone" if finding.resolution == "no longer measured" else "fixed"
    if finding.verdict == "suspect" and finding.resolved_by:
        return "cleared"
    if finding.regression:
        return "accepted" if status.accepted else "open"
    return _OF_VERDICT[finding.verdict]


def _of_findings(source: Source) -> Iterator[Note]:
    if not source.findings:
        return
    findings, ledger, place = source.findings, source.ledger or Ledger(), source.place
    statuses = IssueStatuses(findings, ledger.issues, source.acceptances)
    harmed = {(f.commit, f.case) for f in findings if f.regression or f.verdict == "suspect"}
    is_retuning = retuning(findings)
    profiles = {(f.commit, f.case, f.arch): f.profile for f in findings if f.profile}
    for finding in findings:
        status = statuses.of(finding)
        address = ledger.addresses.get(status.issue or 0)
        issue = {"number": status.issue, "url" if web_address(address) else "path": address}
        is_tracked = finding.regression or finding.verdict == "suspect"
        yield Note(
            place=place[finding.commit],
            case=finding.case,
            state="retuned" if is_retuning(finding) else _state(finding, status, harmed),
            metric=finding.metric,
            summary=summary_with_kernel(finding),
            runner=finding.runner if finding.needs_a_gpu else None,
            arch=finding.arch,
            before=finding.before,
            after=finding.after,
            unit=finding.unit,
            detail=finding.detail,
            base=place.get(finding.base or ""),
            ended=place.get(finding.resolved_by or "") if is_tracked else None,
            creep=tuple((place[commit], ratio) for commit, ratio in finding.creep),
            issue=issue if status.issue else None,
            accepted=status.accepted,
            story=_story_of(finding, profiles.get((finding.commit, finding.case, finding.arch))),
            kernel=finding.kernel if finding.metric != "status" else None,
            was=finding.previous_kernel,
            verdict=finding.verdict if finding.verdict in _OF_SPEED else "",
            severity=severity(finding),
        )


def _step_state(step: StepFinding) -> State:
    if step.resolved_by:
        return "gone" if step.resolution == "no longer measured" else "fixed"
    return "open" if step.regression else "accepted" if step.accepted else _OF_VERDICT[step.verdict]


def _of_steps(source: Source) -> Iterator[Note]:
    names, place = runner_names(source.history), source.place
    for step in source.steps:
        first, last = (place[commit] for commit in step.range)
        yield Note(
            place=place[step.commit],
            case=step.case,
            state=_step_state(step),
            metric=step.metric,
            runner=names[step.runner, step.environment],
            before=step.before,
            after=step.after,
            unit="" if step.unit == "unit" else step.unit,
            base=place[step.base],
            ended=place.get(step.resolved_by or ""),
            range=(first, last),
            accepted=step.accepted,
            verdict=step.verdict if step.verdict in _OF_SPEED else "",
            severity=(list(METRICS).index("throughput"), -math.exp(step_size(step))),
            text=step_summary(step),
        )


def _with_endings(notes: list[Note]) -> list[Note]:
    """Say at each regression's end what it ended. The gain that a fix brought becomes that note."""

    def subject(note: Note, place: int) -> object:
        return place, note.case, chip_of(note.arch or ""), note.runner, note.metric

    gains = grouped(
        (n for n in notes if n.state in ("improved", "minor")), lambda n: subject(n, n.place)
    )
    endings, used = [], set()
    for note in notes:
        if note.state not in ("fixed", "gone") or note.ended is None:
            continue
        candidates = gains.get(subject(note, note.ended), ()) if note.state == "fixed" else ()
        gain = next((gain for gain in candidates if _takes_back(gain, note)), None)
        used.add(id(gain))
        where = note.runner, note.arch
        ending = gain or Note(note.ended, note.case, "fix", note.metric, _ending(note), *where)
        state: State = "fix" if note.state == "fixed" else "dropped"
        ends = note.summary or note.text
        ending = replace(ending, issue=note.issue, severity=note.severity)
        endings.append(replace(ending, state=state, undoes=note.place, ends=ends))
    return [note for note in notes if id(note) not in used] + endings


def _takes_back(gain: Note, regression: Note) -> bool:
    if gain.before is None or gain.after is None or regression.before is None:
        return False
    is_same_kernel = gain.metric not in STATIC_METRICS or regression.kernel in (
        gain.kernel,
        gain.was,
    )
    is_opposite = (gain.after > gain.before) == (regression.before > (regression.after or 0))
    return is_same_kernel and is_opposite


def _ending(regression: Note) -> str:
    """Describe the end of a regression where no finding does."""
    if regression.state == "gone":
        return "it is no longer measured"
    if metric := STATIC_METRICS.get(regression.metric):
        return f"{metric.title} are back within the threshold"
    words = {"status": "it no longer fails", "hazard": "the hazard is gone"}
    return words.get(regression.metric, "it is back at its earlier level")


def commit_page(notes: Sequence[Note]) -> dict[str, object]:
    """Return a commit's data. A story that several notes share is written once."""
    stories: dict[Story, int] = {}
    rows = [note.to_json() for note in notes]
    for note, row in zip(notes, rows, strict=True):
        if note.story:
            row["story"] = stories.setdefault(note.story, len(stories))
    return {"notes": rows, "stories": [story._asdict() for story in stories]}
