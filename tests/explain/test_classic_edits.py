"""Each classic slowdown is a suspect with its true cause first, and its lookalikes are not."""

import re

import pytest

from support.classic_edits import EDITS, PREAMBLE, REGISTER_TILES
from support.edits import Edit, Edits


@pytest.fixture(
    scope="module",
    params=[("sm_75", False), ("sm_86", True), ("sm_90", False), ("sm_120", False)],
    ids=lambda param: f"{param[0]}-{'nvcc' if param[1] else 'nvrtc'}",
)
def edits(request, compiler, tmp_path_factory):
    return Edits(compiler, tmp_path_factory.mktemp("edits"), EDITS, *request.param, PREAMBLE)


def test_a_slowdown_is_a_suspect_with_its_cause_first_and_its_fix_is_none(edits, host_compiler):
    wrong = {}
    for name, edit in edits.edits.items():
        is_suspect, finding, explanation = edits.judged(name)
        if not edit.first:
            is_right = not is_suspect
        else:
            is_right = is_suspect and re.search(edit.first, finding.causes[0])
            is_right = is_right and finding.file == "k.cu" and not edits.judged(name, True)[0]
        # No sentence reports a change from a number to itself.
        is_right = is_right and not any(
            re.search(r"(?<![\d,])([\d,]+) -> \1\b(?!,\d)", cause.text)
            for cause in explanation.causes
        )
        if not is_right:
            wrong[name] = is_suspect, explanation.causes
    assert wrong == {}


def test_a_conflict_that_larger_register_tiles_repay_is_a_lesser_cause(compiler, tmp_path):
    changes = {"larger": ("kTile = 4", "kTile = 8"), "spread": ("% 16 * kTile", "% 16 * 8")}
    both = {name: Edit(REGISTER_TILES, *change, None) for name, change in changes.items()}
    edits = Edits(compiler, tmp_path, both, "sm_86", False, PREAMBLE)
    larger, spread = (
        next(cause for cause in edits.judged(name)[2].causes if "2-way bank" in cause.text)
        for name in both
    )
    assert larger.weight < 50 <= spread.weight
