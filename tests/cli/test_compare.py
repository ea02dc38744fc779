import json
import re

from support import SOURCE, family


def test_the_working_tree_is_judged_with_its_causes_and_left_as_it_was(repo):
    first = repo.commit("a", family() | family("calm") | family("gone"))
    repo.git("rm", "-rq", "kernels/gone")
    repo.write(family(sums=64) | family("fresh") | family("calm", source="// why\n" + SOURCE))
    state = repo.git("status", "--porcelain"), repo.git("for-each-ref")
    said = repo.kernelwatch("compare", "HEAD", status=1).stdout
    lines = [re.sub(r"\b\d\d\b", "N", " ".join(line.split())) for line in said.splitlines()]
    assert said.startswith(f"The working tree against {first[:8]}, on local-no-gpu\nTiming was not")
    assert lines[3] == "case arch registers spill bytes warps/SM throughput verdict"
    assert lines[5:11] == [
        "fresh/big sm_90 N 0 N new",
        "gone/big removed",
        "total/big sm_90 N -> N 0 N -> N REGRESSION: registers",
        "",
        "== Why total/big: registers N -> N on sm_90",
        "1. the main loop is unrolled further: a pass does 8 times the work "
        "(global loads 8 -> N; FP32 8 -> N)",
    ]
    assert "@@ kernels/total/total.cu:10 @@" in said
    assert lines[-1] == "1 case regressed; 3 listed, 1 unchanged."
    assert (repo.git("status", "--porcelain"), repo.git("for-each-ref")) == state
    assert not (repo.root / "results").exists() and repo.issues() == []
    assert "No regression; 0 listed, 1 unchanged." in (
        repo.kernelwatch("compare", "HEAD", "--case", "calm").stdout
    )


def test_two_commits_in_either_order_with_the_public_keys(repo):
    first, _ = repo.commit("a", family()), repo.commit("docs")
    last = repo.commit("c", family(sums=64))
    found = json.loads(repo.kernelwatch("compare", first, last, "--json", status=1).stdout)
    (rise,) = (each for each in found["findings"] if each["metric"] == "registers")
    assert {key: rise[key] for key in ("case", "kernel", "arch", "unit", "commit", "verdict")} == {
        **{"case": "total/big", "kernel": "total", "arch": "sm_90", "unit": "registers"},
        **{"commit": last, "verdict": "worse"},
    }
    assert rise["regression"] and rise["after"] > rise["before"] and not found["timing_measured"]
    assert not any(each["regression"] for each in repo.json("compare", last, first)["findings"])
    assert "  better: registers\n" in repo.kernelwatch("compare", last, first).stdout
    assert repo.json("compare", last, last)["findings"] == []


def test_a_fault_is_a_regression_only_if_it_is_new(repo):
    repo.commit("a", family())
    repo.write(family(source=SOURCE.replace("= all;", "= nothing;")))
    said = repo.kernelwatch("compare", "HEAD", status=1).stdout
    assert "REGRESSION: does not compile" in said and 'identifier "nothing" is undefined' in said
    repo.commit("b")
    assert "still broken\n\nNo regression" in repo.kernelwatch("compare", "HEAD").stdout


def test_comparing_nothing_is_an_error(repo):
    repo.commit("a")
    assert "Neither side has a family" in repo.kernelwatch("compare", "HEAD", status=2).stderr
    repo.write(family())
    assert (
        "No case matches x"
        in repo.kernelwatch("compare", "HEAD", "--case", "total", "--case", "x", status=2).stderr
    )
    assert "'nope' is unknown" in repo.kernelwatch("compare", "nope", status=2).stderr
    repo.write(family("bad", manifest="entri: x"))
    assert "unknown key 'entri'" in repo.kernelwatch("compare", "HEAD", status=2).stderr
    repo.kernelwatch("compare", "HEAD", "--case", "total")


def test_it_adds_nothing_to_the_repository_and_passes_over_nested_ones(repo):
    repo.commit("a", family())
    repo.write(family(sums=4) | {"profile.bin": "x" * 100_000})
    repo.git("init", "--quiet", "vendor/empty")
    objects = repo.git("count-objects")
    assert "1 listed" in repo.kernelwatch("compare", "HEAD").stdout
    assert repo.git("count-objects") == objects
    repo.kernelwatch("nightly")


def test_mending_a_manifest_is_no_error(repo):
    repo.commit("a", family(manifest="entri: x"))
    repo.write(family())
    assert "No regression" in repo.kernelwatch("compare", "HEAD").stdout
