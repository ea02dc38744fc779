"""The first run of a command, through the real shim. The GPU's times are made up."""

from types import SimpleNamespace

import pytest

from kernelwatch.commands.capture import capture
from kernelwatch.commands.launches import total_ns
from kernelwatch.commands.process import CommandRun
from kernelwatch.commands.rematch import rematch
from kernelwatch.commands.shim_library import build_shim
from kernelwatch.commands.workspace import Workspace, Workspaces
from kernelwatch.stats.stopping import Goal
from kernelwatch.suite.variants import CommandVariant
from support.repo import write


@pytest.fixture
def workspace(made_up_gpu, tmp_path, compiler):
    def make(files, command="python run.py", **more):
        write(tmp_path, files)
        shared = Workspaces(tmp_path, compiler, "sm_90", build_shim(compiler.cache, 13))
        made = Workspace(shared, CommandVariant("", (), (".",), (), command=command, **more), "")
        assert made.make(tmp_path) is None
        return made

    return make


def cases(where):
    return capture(where, lambda _: True).cases


def test_a_graph_two_streams_and_a_child_process_count_and_host_time_does_not(workspace):
    script = """
import multiprocessing, time, gpu
if __name__ == "__main__":
    child = multiprocessing.get_context("fork").Process(target=gpu.launch, args=("lean", 1000))
    child.start(), child.join()
    gpu.launch("third", 20, stream=1), time.sleep(0.1), gpu.launch("third", 20, stream=2)
    gpu.graph("other", 100, replays=4)
    gpu.upload(4096, 60)
"""
    (case,) = cases(workspace({"run.py": script})).values()
    assert sorted(each.count for each in case.launches) == [1, 1, 2, 4]
    assert total_ns(case.launches) == pytest.approx(1.5e6, rel=0.005)


def test_launches_of_ever_new_shapes_are_all_counted_in_bounded_memory(workspace):
    script = "import gpu\nfor grid in range(1, 30_001): gpu.launch('lean', 10, grid=grid)"
    (case,) = cases(workspace({"run.py": script})).values()
    assert sum(each.count for each in case.launches) == 30_000
    assert len(case.launches) <= 8192 + 1


def test_a_command_that_hangs_is_stopped_at_its_time_limit(workspace):
    failure = capture(workspace({}, "sleep 600", time_limit=0.2), lambda _: True)
    assert failure.kind == "hang" and "after 0.2 s" in failure.message


TESTS = """
import gpu
calls = []

def test_warms_up():
    calls.append("warm")
    gpu.launch("lean", 9000 if calls.count("warm") == 1 else 100)

def test_works_once():
    calls.append("once")
    assert calls.count("once") == 1
    gpu.launch("lean", 200)
"""


def test_a_warm_up_is_left_out_and_a_test_that_works_once_gets_a_process_for_each_call(workspace):
    found = cases(workspace({"test_ops.py": TESTS}, "python -m pytest test_ops.py"))
    assert [(case.mode, round(total_ns(case.launches), -4)) for case in found.values()] == [
        ("live", 100_000),
        ("rerun", 200_000),
    ]


@pytest.mark.parametrize(("first_pass", "repeats"), [(1, 1), (70, 1), (170, 3), (1000, 5)])
def test_a_further_call_is_made_only_if_it_ends_within_its_share(
    workspace, monkeypatch, first_pass, repeats
):
    durations, call = [], CommandRun.call

    def timed(run, name):
        durations.append(1 if durations else first_pass)
        return call(run, name)

    clock = SimpleNamespace(monotonic=lambda: sum(durations))
    monkeypatch.setattr("kernelwatch.commands.capture.time", clock)
    monkeypatch.setattr(CommandRun, "call", timed)
    (case,) = cases(workspace({"test_ops.py": TESTS}, "python -m pytest -k warms_up")).values()
    assert len(case.samples_ns) == repeats


def test_an_autotuners_trials_are_left_out_and_remembered_as_its_candidates(workspace):
    tuner = """
import gpu
class Autotuner:
    def _bench(self, cubin):
        gpu.launch(cubin, 5000)
"""
    script = """
import gpu
from triton.runtime.autotuner import Autotuner
gpu.upload(4096, 10)
for cubin in ("lean", "other"):
    Autotuner()._bench(cubin)
gpu.launch("lean", 90)
"""
    made_up_triton = {"triton/__init__.py": "", "triton/runtime/autotuner.py": tuner}
    where = workspace(made_up_triton | {"run.py": script})
    (case,) = cases(where).values()
    assert total_ns(case.launches) == pytest.approx(1e5, rel=0.005)
    assert len(where.candidates["total"]) == 2


def test_a_side_that_fails_in_the_rematch_gives_a_reason_and_no_timing(workspace):
    where = workspace({"run.py": "import gpu\ngpu.launch('lean', 90)\nraise SystemExit('bad sum')"})
    (reason,) = rematch(where, where, {"default": Goal()}, "command").values()
    assert reason == "the command ended with status 1\nbad sum"


def test_a_long_rematch_says_how_far_it_is(workspace, monkeypatch, caplog):
    def stop_after_two():
        if caplog.text:
            raise KeyboardInterrupt

    monkeypatch.setattr("kernelwatch.commands.rematch._PROGRESS_SECONDS", 0)
    where = workspace({"run.py": "import gpu\ngpu.launch('lean', 90)"})
    with caplog.at_level("INFO", "kernelwatch"), pytest.raises(KeyboardInterrupt):
        rematch(where, where, {"default": Goal()}, "command", stop_after_two)
    assert "round 1 of at least" in caplog.text
