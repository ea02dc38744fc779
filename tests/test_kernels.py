"""This repository's own families: each axis must change the machine code as it claims to."""

import shutil

import pytest

from kernelwatch.pipeline.build import build
from kernelwatch.sass.listing import disassemble
from support import CASES, ROOT, compiled

pytestmark = pytest.mark.xdist_group("suite")


@pytest.fixture(scope="module")
def suite(compiler, tmp_path_factory):
    tree = tmp_path_factory.mktemp("suite")
    shutil.copytree(ROOT / "kernels", tree / "kernels")
    return tree, build(tree, compiler, ("sm_90",), None)


def opcodes(built, case):
    side = built.sides[built.measurements[case].targets[0].fingerprint]
    return {each.split()[0] for each in disassemble(side.cubin).instructions[side.symbol]}


def test_every_case_builds_with_no_spill_and_no_hazard(suite):
    _, built = suite
    assert (len(built.measurements), built.suite.broken) == (CASES, {})
    for measurement in built.measurements.values():
        assert measurement.failures == []
        (kernel,) = measurement.targets[0].kernels
        assert (kernel.spill_bytes, kernel.hazards) == (0, ())


@pytest.mark.parametrize(
    ("variant", "load"),
    [
        ("copy/asserts={},copy=default", "LDG.E"),
        ("copy/asserts={},copy=universal", "LDG.E"),
        ("copy/asserts={},copy=vector128", "LDG.E.128"),
        ("copy/asserts={},copy=async", "LDGSTS.E.BYPASS.LTC128B.128"),
        ("gemm_tf32/asserts={},loads=sync", "LDG.E.128"),
        ("gemm_tf32/asserts={},loads=async", "LDGSTS.E.BYPASS.128"),
    ],
)
def test_the_axes_do_what_they_say(suite, variant, load):
    for asserts in ("on", "off"):
        found = opcodes(suite[1], f"{variant.format(asserts)}/large")
        assert {each for each in found if each.startswith(("LDG.", "LDGSTS"))} == {load}
        assert ("CALL.ABS.NOINC" in found) == (asserts == "on")
        assert any("TF32" in each for each in found) == variant.startswith("gemm")


def test_a_comment_leaves_a_cute_kernels_fingerprint_alone(compiler, suite, tmp_path):
    tree, built = suite
    variant = next(c.variant for c in built.suite.cases if "asserts=on,copy=async" in c.id)
    job = compiler.prepare(tree, variant)
    options = [each for each in job.options if each.startswith(("-D", "-I"))]
    source = (tree / variant.source).read_text()
    plain = compiled(compiler, tmp_path, source, options=options)
    moved = compiled(compiler, tmp_path, "// why\n" * 9 + source, options=options, name="a/long.cu")
    assert plain["tile_copy"].fingerprint == moved["tile_copy"].fingerprint
