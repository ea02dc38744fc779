"""Compiles real edits, and checks which cause is given first for a slowdown."""

import pytest

from kernelwatch.backends.artifacts import LaunchedKernel
from kernelwatch.explain.kernels import explain
from kernelwatch.records import Finding
from kernelwatch.sass.resources import analyse_cached
from kernelwatch.suite.variants import SourceVariant
from kernelwatch.verdict.causes import explained
from support.repo import write

HEAD = (
    'extern "C" __global__ void k(float const* __restrict__ in, float* __restrict__ out, int n) {\n'
    "unsigned const i = blockIdx.x * blockDim.x + threadIdx.x;\n"
)
LOOP = 'float sum = 0;\n_Pragma("unroll 1") for (int j = 0; j < n; ++j) {{\n{}\n}}\nout[i] = sum;'
ADD = "sum += in[i + j];"
TILE = """__shared__ float s[32][{}];
s[i / 32 % 32][i % 32] = in[i]; __syncthreads(); out[i] = s[i % 32][i / 32 % 32];"""
STAGE = "__shared__ float s[256];\n{}\n__syncthreads(); out[i] = s[255 - threadIdx.x];"
ASYNC = """asm volatile("cp.async.ca.shared.global [%0], [%1], 4; cp.async.wait_all;" ::
"r"(unsigned(__cvta_generic_to_shared(s + threadIdx.x))), "l"(in + i) : "memory");"""


@pytest.fixture
def explanation(compiler, tmp_path):
    def between(old, new, arch="sm_90"):
        sides, sources = [], []
        for name, body in (("old", old), ("new", new)):
            source = body if "__global__" in body else f"{HEAD}{body}\n}}"
            write(tmp_path / name, {"k.cu": source})
            binary = compiler.compile(
                compiler.prepare(tmp_path / name, SourceVariant("k.cu", "k")), arch
            )
            (code,) = analyse_cached(binary)
            sides.append(LaunchedKernel("k", code, binary.path, 256, built_in=binary.built_in))
            sources.append(lambda path, source=source: source)
        return explain(*sides, tuple(sources))

    return between


def causes(explanation, verdict="slower", metric="throughput", **more):
    made_up = {"key": "", "case": "", "runner": "", "commit": "", "base": "", "regression": True}
    finding = Finding(**made_up, kernel="k", metric=metric, verdict=verdict, summary="", **more)
    return explained(finding, [explanation]).causes


@pytest.mark.parametrize("arch", ["sm_80", "sm_90", "sm_120"])
@pytest.mark.parametrize(
    ("old", "new", "slower", "faster"),
    [
        (
            "((float4*)out)[i] = ((float4 const*)in)[i];",
            "((float4*)out)[i] = {in[4 * i], in[4 * i + 1], in[4 * i + 2], in[4 * i + 3]};",
            "global loads narrowed from 128 to 32 bits",
            "global loads widened from 32 to 128 bits",
        ),
        (
            LOOP.format(ADD).replace("unroll 1", "unroll 8"),
            LOOP.format(ADD),
            "the main loop is no longer unrolled: a pass does 1/8 of the work",
            "the main loop is unrolled further: a pass does 8 times the work",
        ),
        (
            LOOP.format(ADD).replace("unroll 1", "unroll").replace("< n", "< 24"),
            LOOP.format(ADD).replace("< n", "< 24"),
            "the main loop is no longer unrolled: a pass does 1/24 of the work",
            "the main loop is unrolled completely",
        ),
        (
            "out[i] = in[i];",
            "assert(i < n); out[i] = in[i];",
            "asserts are compiled in",
            "asserts are no longer compiled in",
        ),
        (
            LOOP.format("sum += 0.1f * in[i + j];"),
            LOOP.format("sum += 0.1 * in[i + j];"),
            "the main loop now has double-precision arithmetic",
            "the main loop no longer has double-precision arithmetic",
        ),
        (
            LOOP.format(ADD),
            LOOP.format(f"{ADD} __syncthreads();"),
            "the main loop's barriers go 0 -> 1",
            "the main loop's barriers go 1 -> 0",
        ),
        (
            LOOP.format(ADD),
            LOOP.format("sum += in[(i ^ j) * n + (j * j >> 3) % 77];"),
            "address arithmetic goes from",
            "address arithmetic goes from",
        ),
        (
            STAGE.format(ASYNC),
            STAGE.format("s[threadIdx.x] = in[i];"),
            "global memory is read by plain loads (LDG), where it was read by async copies",
            "global memory is read by async copies (LDGSTS), where it was read by plain loads",
        ),
        (
            "out[i] = in[i];",
            "atomicAdd(out + i, in[i]);",
            "the kernel now has atomics",
            "the kernel no longer has atomics",
        ),
    ],
    ids=lambda text: text[:20],
)
def test_the_true_cause_comes_first_both_ways(explanation, arch, old, new, slower, faster):
    assert causes(explanation(old, new, arch))[0].startswith(slower)
    assert causes(explanation(new, old, arch), "faster")[0].startswith(faster)


STRIDE = "for (int j = i; j < n; j += 4096) {{\n{}\n}}"
TWO_LOOPS = LOOP.format(ADD) + '\n_Pragma("unroll 1") for (int j = 0; j < n; ++j)\nout[j] = VALUE;'


@pytest.mark.parametrize(
    ("old", "new", "first", "untrue"),
    [
        (
            LOOP.format(ADD),
            LOOP.format("sum += in[i + j] + in[i + j + n];"),
            "the main loop's global loads go 1 -> 2",
            "unrolled",
        ),
        (
            LOOP.format(ADD),
            LOOP.format(ADD).replace("= sum;", "= logf(sum) + tanhf(sum) + expf(sum);"),
            "the code outside the main loop goes",
            "gone",
        ),
        (
            "out[i] = __sinf(in[i]);",
            "out[i] = sinf(in[i]);",
            "the kernel now calls a full-range sine or cosine",
            "double-precision",
        ),
        (
            "out[i] = in[i];",
            'if (n < 0) printf("%d", n); out[i] = in[i];',
            "the kernel now calls printf",
            "local memory",
        ),
        (
            "((float4*)out)[i] = ((float4 const*)in)[i];",
            "float4 v = ((float4 const*)in)[i]; for (int j = 1; j < 6; ++j) v.x *= in[j * n];"
            "((float4*)out)[i] = v;",
            "the kernel's global loads go 1 -> 6",
            "narrowed",
        ),
        (
            HEAD + "for (int j = 0; j < 8; ++j) out[i + j] = in[i + j] + in[0];}",
            HEAD.replace(" __restrict__", "")
            + "for (int j = 0; j < 8; ++j) out[i + j] = in[i + j] + in[0];}",
            "global loads are no longer read-only (LDG.CONSTANT)",
            "slightly",
        ),
        (
            STRIDE.format("out[j] = 2 * in[j];"),
            STRIDE.format("assert(in[j + 1] > 0);\nout[j] = 2 * in[j];"),
            "asserts are compiled in",
            "gone",
        ),
        (
            TWO_LOOPS.replace("VALUE", "in[j] * 0.1f"),
            TWO_LOOPS.replace("VALUE", "in[j] * 0.1"),
            "the main loop now has double-precision arithmetic",
            "stores go",
        ),
    ],
    ids=lambda text: text[:20],
)
def test_a_lookalike_is_not_named_as_the_cause(explanation, old, new, first, untrue):
    result = explanation(old, new)
    assert causes(result)[0].startswith(first)
    assert not any(untrue in cause.text for cause in result.causes)


def test_an_array_that_moves_to_local_memory_is_not_called_a_spill(explanation):
    body = """float a[64];
    _Pragma("unroll") for (int j = 0; j < 64; ++j) a[j] = in[i + j];
    _Pragma("unroll 1") for (int j = 0; j < n; ++j) a[{}] += in[j];
    _Pragma("unroll") for (int j = 0; j < 64; ++j) out[i + j * n] = a[j];"""
    first = causes(explanation(body.format("7"), body.format("j & 63")))[0]
    assert first.startswith("local memory goes 0 -> 256 bytes a thread, not through spills")


def test_a_new_advisory_is_quoted(explanation):
    plain = 'asm volatile("setmaxnreg.dec.sync.aligned.u32 40;"); out[i] = in[i];'
    result = explanation("out[i] = in[i];", plain, "sm_90a")
    assert causes(result)[0].startswith("ptxas now says: (C7508) Potential Performance Loss")


def test_a_cause_that_is_not_in_the_code_gets_no_guess(explanation):
    result = causes(explanation(TILE.format(33), TILE.format(35)))
    assert result[0] == "the machine code does not explain the slowdown"
    assert "shared memory goes 4,224 -> 4,480 bytes a block" in result


def test_code_that_looks_faster_does_not_explain_a_slowdown(explanation):
    better = explanation(LOOP.format(ADD), LOOP.format(ADD).replace("unroll 1", "unroll 8"))
    assert causes(better)[0] == "the machine code does not explain the slowdown"


def test_registers_that_cost_no_occupancy_say_what_the_limit_is(explanation):
    big = "__shared__ float s[11000]; s[i] = 0; __syncthreads(); out += int(s[n]);\n"
    rolled = big + LOOP.format("sum += in[i + j * n];")
    result = explanation(rolled, rolled.replace("unroll 1", "unroll 16"))
    origin, effect = causes(result, "worse", "registers")
    assert origin.startswith("the main loop is unrolled further")
    assert effect.startswith("registers ")
    assert effect.endswith("; occupancy unchanged, shared memory is the limit")


def test_a_wrong_result_is_explained_by_a_relevant_cause_or_not_at_all(explanation):
    correct = STAGE.format(ASYNC)

    def wrong(new):
        return causes(explanation(correct, new), "broken", "status", failure_kind="wrong")

    assert wrong(correct.replace("cp.async.wait_all;", "")) == (
        "the wait for the async copies (LDGSTS) is gone: they are never awaited",
    )
    assert wrong(correct.replace("__syncthreads();", "")) == ("the kernel's barriers go 1 -> 0",)
    assert wrong(correct.replace("255 -", "254 -")) == ("the machine code does not explain this",)


def test_twice_the_instructions_rank_above_a_small_loss_of_occupancy(explanation):
    def holding(values, steps):
        each = f'_Pragma("unroll") for (int j = 0; j < {values}; ++j)'
        work = "v[j] = v[j] * v[j] + 1; " * steps
        return f"""float v[{values}]; float volatile* row = out + 64 * i;
{each} v[j] = row[j];
{each} {{ {work} row[j] = v[j]; }}"""

    first, second = causes(explanation(holding(32, 1), holding(36, 9)))
    assert first.startswith("the kernel goes") and "occupancy 48 -> 40 warps" in second


def test_the_diff_shows_what_changed_under_its_source_line(explanation):
    result = explanation(
        "out[i] = in[i] + n;\nout[i + 9] = 1;", "out[i] = in[i] * n;\nout[i + 9] = 1;"
    )
    heads = [line.split()[1] if line[0] != "@" else line for line in result.diff.splitlines()]
    assert heads == [
        "@@ k.cu:3 @@ out[i] = in[i] + n;",
        "FADD",
        "@@ k.cu:3 @@ out[i] = in[i] * n;",
        "FMUL",
    ]


def test_the_diff_ignores_moved_lines_code_addresses_and_registers(explanation):
    body = LOOP.format(f"assert(j < 99); {ADD}")
    result = explanation(body, f"\n\nout[i + 4096] = 7;\n{body}")
    changed = [line for line in result.diff.splitlines() if line[0] in "+-"]
    assert any(line.startswith("+ STG") for line in changed) and len(changed) <= 6
    assert not any(name in result.diff for name in ("LDG", "FADD", "CALL", "BRA"))


def test_the_same_code_has_nothing_to_explain(explanation):
    result = explanation("assert(n); out[i] = 1;", "// why\n\nassert(n); out[i] = 1;")
    assert (result.causes, result.mix, result.diff) == ((), (), "")


def test_a_long_diff_is_cut_and_says_so(explanation):
    new = "\n".join(f"out[i + {j} * n] = __sinf(in[{j}]);" for j in range(40))
    lines = explanation("out[i] = 1;", new).diff.splitlines()
    assert len(lines) <= 33 and lines[-1].endswith("more on other lines")
