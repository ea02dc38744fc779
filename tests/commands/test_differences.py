"""Which launches are judged, what the verdict is, and how it is explained. Times are made up."""

import random

import pytest

from kernelwatch.commands.causes import explain_differences
from kernelwatch.commands.differences import Differences, Samples
from kernelwatch.commands.launches import Launches, Routine, Shape
from kernelwatch.commands.rematch import Played
from kernelwatch.commands.routines import copy_routine
from kernelwatch.config.settings import Config
from kernelwatch.measure.commands import as_match
from kernelwatch.stats.stopping import Goal
from kernelwatch.verdict.speed import is_limited_by_clock, match_verdict

ROUNDS = 12


def kernel(name, microseconds, code=None, count=1, grid=64, library=None, shared=0, **more):
    routine = Routine(name, code or name, library=library)
    shape = Shape(routine.code, (grid, 1, 1), (256, 1, 1), shared, 0)
    return Launches(routine, shape, count, 1000 * microseconds * count, **more)


def upload(microseconds):
    routine = copy_routine(1)
    return Launches(
        routine, Shape(routine.code, (0, 0, 0), (0, 0, 0), 0, 4096), 1, 1000 * microseconds
    )


def played(before, after, candidates=({}, {})):
    """Each side is its launches, or a function from the round's number to them."""
    noise = random.Random(0)

    def call(side, at):
        launches = side(at) if callable(side) else side
        scaled = (
            vars(each) | {"nanoseconds": each.nanoseconds * noise.gauss(1, 0.001)}
            for each in launches
        )
        return tuple(Launches(**fields) for fields in scaled)

    sides = ([call(side, at) for at in range(ROUNDS)] for side in (before, after, before))
    return Differences(Samples(*sides), Goal(), candidates)


def match(differences):
    return as_match(("ops/test", "old", "new"), Played(differences, "live"), 1, None)


def verdict(differences):
    return match_verdict(match(differences), Config())


def causes(differences):
    *_, explanation = explain_differences(differences, (None, None), None)
    return [cause.text.partition(" (")[0] for cause in explanation.causes]


REFERENCE = kernel("elementwise", 900, library="PyTorch")
ROPE = kernel("rope", 100)


def test_only_the_changed_kernel_is_judged():
    differences = played([REFERENCE, ROPE], [REFERENCE, kernel("rope", 102, code="edited")])
    assert (verdict(differences), differences.kernels) == ("slower", ["rope"])
    assert 1 / differences.estimate.ratio == pytest.approx(1.02, abs=0.002)


def test_a_change_that_the_unchanged_kernels_share_is_not_the_commits():
    slowed = [kernel("elementwise", 918, library="PyTorch"), kernel("rope", 102, code="edited")]
    assert verdict(played([REFERENCE, ROPE], slowed)) == "inconclusive"


@pytest.mark.parametrize(
    ("after", "cause"),
    [
        ([kernel("rope", 100, count=2)], "rope is launched twice as often: 1 -> 2 times"),
        ([ROPE, kernel("cast", 60)], "a kernel was added: cast"),
        ([kernel("rope", 130, grid=32)], "the launch of rope changed: grid 64 -> 32"),
        (
            [kernel("rope", 130)],
            "rope has the same code, launch and scalar arguments",
        ),
    ],
)
def test_the_same_code_can_be_slower_by_how_it_is_launched(after, cause):
    differences = played([REFERENCE, ROPE], [REFERENCE, *after])
    assert (verdict(differences), causes(differences)) == ("slower", [cause])


@pytest.mark.parametrize(
    ("code", "expected"),
    [("rope", ["the launch of rope changed: dynamic shared bytes 0 -> 128"]), ("edited", [])],
)
def test_shared_memory_is_a_change_of_launch_only_for_the_same_code(code, expected):
    assert causes(played([ROPE], [kernel("rope", 250, code=code, shared=128)])) == expected


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (("+0", 8), ("+0", 16), "argument 2 went from 8 to 16"),
        (("+0", 8), ("+4", 8), "the pointer in argument 1 moved from 0 to 4 bytes past a 128-byte"),
    ],
)
def test_an_argument_that_changed_is_named(old, new, cause):
    differences = played([kernel("rope", 100, arguments=old)], [kernel("rope", 102, arguments=new)])
    assert verdict(differences) == "slower"
    assert causes(differences)[0].startswith(f"rope has the same code, but {cause}")


def test_a_seed_a_new_name_and_a_slower_upload_are_no_difference():
    differences = played(
        lambda at: [upload(100), kernel("rope", 100, arguments=(at,))],
        lambda at: [upload(300), kernel("rotary", 100, code="rope", arguments=(at + 99,))],
    )
    assert not any(part.differs for part in differences.parts)
    assert verdict(differences) == "same"


def test_kernels_that_now_overlap_are_not_slower_for_it():
    overlapping = [kernel("rope", 180, stream=1), kernel("norm", 180, stream=2)]
    differences = played([ROPE, kernel("norm", 100)], overlapping)
    assert not any(part.differs for part in differences.parts)


@pytest.mark.parametrize(("candidates", "expected"), [(["a", "b"], "same"), (["a"], "slower")])
def test_an_autotuners_other_choice_is_judged_only_if_the_older_side_lacked_it(
    candidates, expected
):
    sides = ([kernel("mm", time, code=code), ROPE] for code, time in (("a", 100), ("b", 120)))
    assert verdict(played(*sides, ({"mm": candidates}, {"mm": ["a", "b"]}))) == expected


@pytest.mark.parametrize(
    ("microseconds", "counts", "expected"),
    [(100, (12, 13), "same"), (103, (9, 10), "slower"), (100, (20, 21), "slower")],
)
def test_a_count_that_varies_between_runs_matters_only_if_it_grows_by_half(
    microseconds, counts, expected
):
    differences = played(
        lambda at: [kernel("step", 100, count=10 + at % 2)],
        lambda at: [kernel("step", microseconds, code="edited", count=counts[at % 2])],
    )
    assert verdict(differences) == expected


@pytest.mark.parametrize(
    ("microseconds", "factor", "expected"),
    [
        (60, 1.02, "slower"),
        (20, 1.02, "same"),
        (20, 1.05, "slower"),
        (4, 1.08, "too short"),
        (4, 1.0, "too short"),
        (4, 1.3, "slower"),
    ],
)
def test_the_threshold_follows_the_length_of_one_launch(microseconds, factor, expected):
    before = kernel("rope", microseconds, count=100)
    differences = played([before], [kernel("rope", microseconds * factor, code="new", count=100)])
    is_too_short = is_limited_by_clock(match(differences), Config())
    assert ("too short" if is_too_short else verdict(differences)) == expected
