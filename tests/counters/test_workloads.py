"""A workload's counters, through the real worker and profiler. CUPTI and CuPy are made up."""

import re
from html import escape

import pytest

from kernelwatch.jobs.compare import compare
from kernelwatch.jobs.nightly import nightly
from kernelwatch.measure.profiler import Profiler
from kernelwatch.onboarding.doctor.checks import Doctor
from kernelwatch.project import Project
from support.repo import family

pytestmark = pytest.mark.usefixtures("made_up_gpu", "stand_in_cupy")

COPY = 'extern "C" __global__ void total(float const* in, float* out) { *out = *in; }'
WORKLOAD = """
from kernelwatch import Input, Launch, Output

def launch(n):
    return Launch((1, 1, LAYERS), 32, [Input(n), Output(n)], reference=lambda x: x, bytes=1e8)
"""


def copying(layers, source=COPY):
    """The kernel takes 100 µs for each layer."""
    return family(sums=None, source=source, workload=f"LAYERS = {layers}{WORKLOAD}")


def slowdown(repo):
    repo.commit("a", copying(4))
    repo.write(copying(5))
    (slower,) = compare(Project(repo.root), "HEAD").regressions
    return slower


def test_both_sides_are_profiled(repo, monkeypatch):
    monkeypatch.setenv("MADE_UP_COUNTERS", "granted")
    profile = slowdown(repo).profile
    assert profile.unavailable is None
    (row,) = (row for row in profile.counters if row.what == "instructions run")
    assert (row.before, row.after) == pytest.approx((400_000, 500_000), rel=0.01)


def test_nothing_is_profiled_unless_the_speed_changed_and_counters_are_wanted(repo, monkeypatch):
    monkeypatch.setattr(Profiler, "workers", lambda *_: pytest.fail("it was profiled"))
    repo.commit("a", copying(4))
    repo.write(copying(4, COPY.replace("*in;", "in[threadIdx.y];")))
    assert [
        f.verdict for f in compare(Project(repo.root), "HEAD").findings if f.unit == "GB/s"
    ] == ["same"]
    repo.write(copying(5) | {"kernelwatch.yaml": "counters: false"})
    (slower,) = compare(Project(repo.root), "HEAD").regressions
    assert slower.profile is None


def filed(repo):
    repo.commit("a", copying(4))
    repo.commit("b", copying(5))
    nightly(Project(repo.root))
    (issue,) = repo.issues()
    return issue.body


def test_stored_counters_reach_the_issue_and_the_site_with_no_gpu(repo, monkeypatch):
    monkeypatch.setenv("MADE_UP_COUNTERS", "granted")
    body = filed(repo)
    counted = "2[456]% more instructions run"  # the made-up counts are as noisy as the times
    (cause,) = re.findall(f"\n1. (the launch changed: grid 1x1x4 -> 1x1x5; {counted})", body)
    assert "It is still limited by the issue rate, at 95% of peak (95% before)." in body
    assert "| counter | before | after |" in body
    monkeypatch.delenv("LD_LIBRARY_PATH")
    repo.kernelwatch("publish", "--no-asv")
    (page,) = repo.root.rglob("explanations.html")
    assert escape(cause) in page.read_text() and "<td>instructions run</td>" in page.read_text()


def test_without_permission_the_issue_says_so_in_one_line_and_keeps_its_causes(repo):
    body = filed(repo)
    assert "\n1. the launch changed: grid 1x1x4 -> 1x1x5\n" in body
    assert [line for line in body.splitlines() if "counter" in line] == [
        "Hardware counters were not available: the driver withholds them from this user."
    ]


@pytest.mark.parametrize(
    ("how", "why"), [("crash", "the profiler failed ("), ("nan", "CUPTI gave no value")]
)
def test_a_profiler_that_crashes_or_reads_nothing_leaves_the_causes_of_the_code(
    repo, monkeypatch, how, why
):
    monkeypatch.setenv("MADE_UP_COUNTERS", how)
    slower = slowdown(repo)
    assert (slower.verdict, slower.causes[0]) == (
        "slower",
        "the launch changed: grid 1x1x4 -> 1x1x5",
    )
    assert slower.profile.unavailable.startswith(why)


@pytest.mark.parametrize(("how", "state"), [("granted", "ok"), (None, "warning")])
def test_doctor_says_how_to_grant_them(repo, monkeypatch, how, state):
    if how:
        monkeypatch.setenv("MADE_UP_COUNTERS", how)
    repo.commit("a", copying(4))
    doctor = Doctor()
    doctor.examine(repo.root, "lab", require_gpu=True)
    (check,) = (check for check in doctor.checks if check.name == "counters")
    assert (check.state, doctor.exit_status) == (state, 0)
    assert ("NVreg_RestrictProfilingToAdminUsers=0" in check.hint) == (not how)
