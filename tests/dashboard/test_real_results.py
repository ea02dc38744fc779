"""The site of this repository's own results, which were measured on an H200 and an H100."""

import pytest

from support.repo import ROOT, command

pytestmark = pytest.mark.xdist_group("browser")
PADDED, REORDERED, HAZARD = "3799601d", "18fb03d5", "fe383f9f"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """It is built outside any repository, so that it needs none of this one's commits."""
    folder = tmp_path_factory.mktemp("real")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KERNELWATCH_CACHE", str(folder / "cache"))
        command(folder, "publish", "--no-asv", "--results", str(ROOT / "results"), "--out", "site")
    return folder / "site"


def test_the_overview_explains_a_step_and_shows_the_runner_that_replaced_the_other(site, read):
    reader = read(site).open()
    assert "gemm.cu:43 no longer have 4-way bank conflicts" in reader.texts(".small .cause")[-1]
    runners = [title.rpartition(" · ")[2] for title in reader.texts(".family .title")]
    assert runners == ["lab-h200"] * 4
    counters, lines = reader.open("#/commit", id=PADDED).texts(".counters")
    assert "wavefronts a shared request 4 1.8" in counters and "gemm.cu:43" in lines


def test_a_commit_that_gains_and_loses_has_a_cause_for_both(site, read):
    reader = read(site).open("#/commit", id=REORDERED)
    unexplained, reordered, _, gain = reader.texts("details[open] .causes li")
    assert unexplained == "no counter accounts for the slowdown"
    assert reordered.startswith("the instructions are the same; their order")
    assert gain.startswith("waiting for shared loads takes 36 µs of the launch, down from 66")
    rows = reader.open("#/compare", a="33b92adc", b=REORDERED).texts("tbody tr")
    same = [row for row in rows if "Same speed" in row]
    assert len(same) == 7 and not any("slower" in row or "faster" in row for row in same)


def test_a_hazard_that_was_listed_as_known_is_accepted_and_not_fixed(site, read):
    reader = read(site).open("#/commit", id=HAZARD)
    assert "Listed as a known hazard by bf253af4." in reader.text("main")
    assert "No explanation" not in reader.text("main")  # its cases are new, so there can be none
    assert "Fix" not in " ".join(reader.open("#/changes").texts(".entry .pill"))
