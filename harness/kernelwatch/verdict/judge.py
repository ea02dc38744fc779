"""All runners' records -> findings. The rules are in docs/verdicts.md."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kernelwatch.architectures import number
from kernelwatch.config import Config
from kernelwatch.records import Commit, Finding, Rematch, Snapshot
from kernelwatch.verdict.faults import judge_faults
from kernelwatch.verdict.speed import Matches, judge_speed, match_for
from kernelwatch.verdict.static import RULES, judge_static
from kernelwatch.verdict.timeline import Change, Series, Timeline

_STATIC_METRICS = {rule.metric for rule in RULES}


@dataclass(frozen=True)
class Judgement:
    findings: tuple[Finding, ...]  # oldest commit first
    owed: tuple[Change, ...]  # rematches that a runner has yet to play


def _matches(rematches: Sequence[Rematch]) -> Matches:
    return {(each.before, each.after): each for record in rematches for each in record.matches}


def _owed(timed: list[Series], matches: Matches) -> list[Change]:
    changes = (change for series in timed for change in series.values() if change)
    return [each for each in changes if not each.is_new_level and not match_for(each, matches)]


def owed_rematches(
    line: Sequence[Commit], snapshots: Sequence[Snapshot], rematches: Sequence[Rematch]
) -> list[Change]:
    """One runner's changes of fingerprint that no rematch has judged."""
    return _owed(Timeline(line, snapshots).timed_series(), _matches(rematches))


def judge(
    line: Sequence[Commit],
    snapshots: Mapping[str, Sequence[Snapshot]],
    rematches: Mapping[str, Sequence[Rematch]],
    config: Config,
) -> Judgement:
    findings: list[Finding] = []
    owed: list[Change] = []
    for runner in sorted(snapshots):
        timeline = Timeline(line, snapshots[runner])
        matches = _matches(rematches.get(runner, ()))
        timed = timeline.timed_series()
        owes = _owed(timed, matches)
        owed += owes
        # Until its rematch is in, a rise in registers may yet prove a trade-off.
        undecided = {(change.after.commit, change.case) for change in owes}
        for series in timeline.compiled_series():
            judged = judge_static(series, config)
            findings += (each for each in judged if (each.commit, each.case) not in undecided)
        for series in timed:
            findings += judge_speed(series, matches, config)
        findings += judge_faults(timeline)
    position = {commit.hash: index for index, commit in enumerate(line)}
    findings = _with_trade_offs(_once_each(findings))
    findings.sort(key=lambda f: (position[f.commit], f.case, number(f.arch or "0"), f.metric))
    return Judgement(tuple(findings), tuple(owed))


def _once_each(findings: list[Finding]) -> list[Finding]:
    """What needs no GPU is the same on every runner; one that has seen the fix knows most."""
    kept: dict[object, Finding] = {}
    for finding in findings:
        on_gpu = finding.metric == "throughput" or (finding.metric == "status" and finding.kernel)
        what = finding.metric if finding.metric in _STATIC_METRICS else finding.summary
        same = (finding.commit, finding.case, finding.arch, what, on_gpu and finding.runner)
        if same not in kept or (finding.resolved_by and not kept[same].resolved_by):
            kept[same] = finding
    return list(kept.values())


def _with_trade_offs(findings: list[Finding]) -> list[Finding]:
    speeds: dict[tuple[str, str], list[Finding]] = defaultdict(list)
    for finding in findings:
        if finding.metric == "throughput":
            speeds[finding.commit, finding.case].append(finding)
    return [
        finding.model_copy(
            update={"verdict": "trade-off", "regression": False, "resolved_by": None}
        )
        if _is_trade_off(finding, speeds.get((finding.commit, finding.case), []))
        else finding
        for finding in findings
    ]


def _is_trade_off(finding: Finding, speeds: list[Finding]) -> bool:
    verdicts = {speed.verdict for speed in speeds}
    paid_off = "faster" in verdicts and "slower" not in verdicts
    untimed_spill = finding.metric == "spills" and all(s.arch != finding.arch for s in speeds)
    return (
        finding.regression and finding.metric in _STATIC_METRICS and paid_off and not untimed_spill
    )
