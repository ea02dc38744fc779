"""Tests that a run's explanations reach the issues and the site."""

import shutil

import pytest

from kernelwatch.store.store import Store
from support.repo import SOURCE, WORKLOAD, family


def test_deliver_and_publish_explain_with_no_compiler_and_escape_markup(
    repo, monkeypatch, tmp_path
):
    marked = SOURCE.replace("+ j];", "+ j];  // </pre><b>@all ```")
    repo.commit("a", family(source=marked))
    at_fault = repo.commit("<script>alert(1)</script>", family(sums=64, source=marked))
    repo.kernelwatch("run")
    monkeypatch.setenv("KERNELWATCH_CUDA_HOME", str(tmp_path))
    monkeypatch.setenv("KERNELWATCH_CACHE", str(tmp_path / "empty"))
    repo.kernelwatch("deliver")
    (issue,) = repo.issues()
    assert "\n1. the main loop is unrolled further" in issue.body
    assert "| global loads, 32-bit | 8 -> 64 | 8 -> 64 |" in issue.body
    assert "````diff\n@@ kernels/total/total.cu:10 @@ for (int j" in issue.body
    repo.kernelwatch("publish", "--no-asv")
    site = repo.root / ".kernelwatch/site"
    assert '<a href="explanations.html">' in (site / "index.html").read_text()
    page = (site / "explanations.html").read_text()
    assert f'id="{at_fault[:8]}"' in page and "<li>the main loop is unrolled further" in page
    assert "<ins>+ LDG.E" in page and "&lt;b&gt;@all" in page and "&lt;script&gt;" in page
    assert "<script" not in page and "<b>" not in page


def test_explanations_that_a_killed_run_missed_are_added_once(repo):
    repo.commit("a", family(manifest="  small: {n: 256}"))
    repo.commit("b", family(sums=64, manifest="  small: {n: 256}"))
    repo.kernelwatch("run")
    for path in repo.root.glob("results/*/records/*.analysis.jsonl"):
        path.unlink()
    shutil.rmtree(repo.root / ".kernelwatch")
    assert "Reading the machine code" in repo.kernelwatch("nightly", "--no-asv").stderr
    assert repo.kernelwatch("nightly", "--no-asv").stderr == ""
    (analysis,) = Store(repo.root / "results").analyses
    assert [len(row.changes) for row in analysis.explanations] == [2, 2], "sizes share their rows"
    assert "## Why" in repo.issues()[0].body


def test_code_that_looks_worse_is_listed_and_not_filed(repo):
    repo.commit("a", family())
    at_fault = repo.commit("Roll up", family(sums=1))
    output = repo.kernelwatch("nightly", "--no-asv").stdout
    assert (
        f"Suspects     {at_fault[:8]} Roll up\n"
        "               total/big: not timed, but the code looks worse on sm_90\n"
        "               why: the main loop is no longer unrolled"
    ) in output
    assert repo.issues() == []


def test_a_known_hazard_is_recorded_and_filed_only_once_it_is_unlisted(repo):
    over_limit = WORKLOAD.replace("block=256,", "block=256, dynamic_smem=300_000,")
    known = family(manifest="known_hazards: shared-memory-over-limit", workload=over_limit)
    first = repo.commit("a", known)
    repo.kernelwatch("nightly", "--no-asv")
    (hazard,) = repo.snapshot(first).measurements[0].targets[0].kernels[0].hazards
    assert (hazard.known, repo.issues()) == (True, [])
    second = repo.commit("b", family(workload=over_limit))
    repo.kernelwatch("nightly", "--no-asv")
    assert [issue.commit for issue in repo.issues()] == [second]
    third = repo.commit("c", known)
    repo.kernelwatch("nightly", "--no-asv")
    (issue,) = repo.issues()
    assert f"Not fixed, but listed under `known_hazards` as of `{third}`" in issue.body
    assert (issue.state, "\nAccepted " in repo.kernelwatch("detect").stdout) == ("closed", True)


def test_listing_a_hazard_as_known_is_no_partial_recovery(repo):
    over_limit = WORKLOAD.replace("block=256,", "block=256, dynamic_smem=300_000,")
    repo.commit("a", family() | family("other"))
    repo.commit("b", family(workload=over_limit) | family("other", sums=64))
    repo.kernelwatch("nightly", "--no-asv")
    known = family(manifest="known_hazards: shared-memory-over-limit", workload=over_limit)
    repo.commit("c", known)
    repo.kernelwatch("nightly", "--no-asv")
    (issue,) = repo.issues()
    assert (issue.state, "Partly recovered" in issue.body) == ("open", False)


def test_a_workload_is_run_again_when_a_file_that_it_reads_changes(repo):
    reading = WORKLOAD.replace("block=256", "block=int(open('block.txt').read())")
    repo.commit("a", family(workload=reading) | family("other") | {"block.txt": "256"})
    repo.commit("b", family("other", sums=4))
    last = repo.commit("c", {"block.txt": "128"})
    repo.kernelwatch("run")
    assert repo.snapshot(last).cases["total/big"].geometry.threads == 128


@pytest.mark.parametrize(
    "block",
    [
        "len(open('kernels/total/tile.h').read())",
        "len(__import__('subprocess').check_output(['cat', 'kernels/total/tile.h']))",
        "len(__import__('glob').glob('kernels/total/*.h')) * 32",
    ],
)
def test_a_workload_is_run_again_when_a_header_that_it_may_read_changes(repo, block):
    files = family(workload=WORKLOAD.replace("block=256", f"block={block}"))
    repo.commit("a", files | {"kernels/total/tile.h": " " * 32})
    last = repo.commit("b", {f"kernels/total/{'more' if 'glob' in block else 'tile'}.h": " " * 64})
    repo.kernelwatch("run")
    assert repo.snapshot(last).cases["total/big"].geometry.threads == 64


def test_an_edit_of_the_kernel_alone_does_not_run_the_workload_again(repo, tmp_path):
    noting = f"print(file=open({str(tmp_path / 'runs')!r}, 'a'), flush=True)\n{WORKLOAD}"
    repo.commit("a", family(workload=noting))
    repo.write(family(workload=noting, sums=4))
    assert "total/big" in repo.kernelwatch("compare", "HEAD").stdout
    assert (tmp_path / "runs").read_text() == "\n" * 2  # once, and once to see that it repeats
