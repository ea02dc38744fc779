"""The ranking of causes, on counters and rematches that were recorded on an H200."""

import random

import pytest

from kernelwatch.counters.diagnosis import LEADS, diagnose
from kernelwatch.records import Cause, Explanation, Finding, Match
from kernelwatch.verdict.causes import explained
from support.recorded_counters import match_of, plant, plants

SLOWER = {case: row for case, row in plants().items() if row["finding"]["verdict"] == "slower"}


def ranked(row, match=None, static=None, **changes):
    profile = diagnose(match or Match.model_validate(row["match"]))
    finding = Finding.model_validate(row["finding"]).changed(profile=profile, **changes)
    parts = [Explanation.model_validate(part) for part in row["static"]]
    return explained(finding, parts if static is None else [Explanation(causes=static)])


def with_kernel(match, **changes):
    kernel = match.counters.kernel.model_copy(update=changes)
    counters = match.counters.model_copy(update={"kernel": kernel})
    return match.model_copy(update={"counters": counters})


def reversed_(match):
    kernel = match.counters.kernel
    swapped = with_kernel(match, before=kernel.after, after=kernel.before).model_dump()
    return Match.model_validate(
        swapped | {"rounds": [r[::-1] for r in match.rounds], "control": ()}
    )


@pytest.mark.parametrize("case", SLOWER)
def test_the_planted_cause_is_first_at_its_line_and_so_is_its_fix(case):
    row = SLOWER[case]
    finding = ranked(row)
    lead = finding.profile.causes[0]
    assert (lead.kind, lead.weight >= LEADS) == (row["cause"], True)
    assert lead.text in finding.causes[0]
    if row["lines"]:
        assert f"{finding.file}:{finding.line}" in row["lines"]
    fix = diagnose(reversed_(Match.model_validate(row["match"]))).causes[0]
    assert (fix.kind, fix.file) == (row["cause"], None)


def test_the_record_has_every_mechanism_at_least_twice():
    kinds = [row["cause"] for row in SLOWER.values()]
    assert len(kinds) == 46 and len(set(kinds)) == 12 and min(map(kinds.count, kinds)) >= 2


def test_edits_that_change_the_code_and_not_the_speed_get_no_cause():
    harmless = [row for row in plants().values() if row["set"] == "harmless"]
    assert [(ranked(row).verdict, ranked(row).causes) for row in harmless] == [("same", ())] * 5


@pytest.mark.parametrize(
    ("part", "sentence"),
    [
        (
            "transpose_unpadded",
            "shared loads at kernels/transpose_unpadded/transpose.cu:59 now have 32-way bank "
            "conflicts: 32 wavefronts a request, up from 1",
        ),
        (
            "misaligned",
            "global loads at kernels/cuda/kernels.cu:40 take 5 sectors a request, up from 4, "
            "as misaligned ones do",
        ),
        ("more_passes", "2.2% more instructions run, in the loop at kernels/cuda/kernels.cu:84"),
        (
            "last_wave",
            "the launch changed: grid 128 -> 144; SMs are idle for 48% of the time, up from 7%: "
            "144 blocks on 132 SMs leave a partial last wave",
        ),
    ],
)
def test_a_cause_is_a_sentence_with_its_figures(part, sentence):
    assert ranked(plant(part)).causes[0] == sentence


def test_the_limit_is_named_before_and_after():
    assert diagnose(match_of("transpose_unpadded")).limit == (
        "It was limited by DRAM, at 79% of peak, "
        "and is now limited by L1 and shared memory, at 86% of peak"
    )


def test_a_true_change_that_is_too_small_for_the_slowdown_does_not_lead():
    """The counters are those of 2% more instructions, and the rematch is one that lost 40%."""
    rounds = match_of("shared_stride").rounds
    match = Match.model_validate(plant("more_passes")["match"] | {"rounds": rounds, "control": ()})
    assert ranked(plant("more_passes"), match).causes[0] == "no counter accounts for the slowdown"


def test_a_suspicion_that_the_counters_refute_is_dropped():
    conflict = Cause(kind="bank-conflicts", text="2-way bank conflicts", weight=85)
    (cause,) = ranked(plant("lost_reuse"), static=(conflict,)).causes
    assert cause.endswith("for much the same requests: reuse in L2 was lost")


def test_a_build_flag_stays_ahead_of_what_it_costs():
    flag = Cause(kind="debug-flag", text="it is now built with -G", weight=100)
    first, second = ranked(plant("more_passes"), static=(flag,)).causes
    assert (first, "more instructions run" in second) == (flag.text, True)


def test_a_grid_that_leaves_most_sms_idle_is_judged_by_the_busy_ones():
    match = match_of("variable_modulus")

    def on_one_sm(launch):
        whole = ("nanoseconds", "cycles", "all_cycles")
        values = {name: n if name in whole else n / 132 for name, n in launch.values.items()}
        return launch.model_copy(update={"values": values | {"blocks": 1}})

    kernel = match.counters.kernel
    small = with_kernel(match, before=on_one_sm(kernel.before), after=on_one_sm(kernel.after))
    profile = diagnose(small)
    assert profile.causes[0].kind == "instructions"
    assert profile.limit == "It is still limited by its grid, with 1 block for 132 SMs"


def test_counters_of_a_later_version_are_not_interpreted():
    match = match_of("misaligned")
    later = match.counters.model_copy(update={"version": 2})
    profile = diagnose(match.model_copy(update={"counters": later}))
    assert (profile.causes, profile.unavailable) == ((), "a later release of kernelwatch read them")


@pytest.mark.parametrize("seed", range(3))
def test_a_chip_that_lacks_some_metrics_or_lines_still_gets_a_report(seed):
    pick = random.Random(seed)

    def thinned(launch):
        values = {name: n for name, n in launch.values.items() if pick.random() < 0.7}
        lines = tuple(row for row in launch.lines if pick.random() < 0.7)
        return launch.model_copy(update={"values": values, "lines": lines})

    for row in SLOWER.values():
        match = Match.model_validate(row["match"])
        kernel = match.counters.kernel
        match = with_kernel(match, before=thinned(kernel.before), after=thinned(kernel.after))
        assert ranked(row, match).causes


def test_a_partial_wave_that_both_sides_have_is_not_blamed():
    rows = (row for row in SLOWER.values() if "partial last wave" in ranked(row).causes[0])
    match = Match.model_validate(next(rows)["match"])
    before, after = match.counters.kernel.before, match.counters.kernel.after
    same = {"values": before.values | {"blocks": after.values["blocks"]}}
    before = before.model_copy(update=same | {"blocks_per_sm": after.blocks_per_sm})
    (idle,) = (c for c in diagnose(with_kernel(match, before=before)).causes if c.kind == "waves")
    assert idle.text.endswith("some SMs finish much later than the others")
