import pytest

from support.warps import Compiled

SOURCE = """
extern "C" __global__ void k(float* out, int is_shared) {
  __shared__ float tile[1024];
  tile[threadIdx.x] = out[0];
  __syncthreads();
  float* from = (is_shared ? tile : out) + 4 * threadIdx.x;
  asm volatile("ld.volatile.f32 %0, [%1];" : "=f"(out[threadIdx.x]) : "l"(from));
}
"""


@pytest.mark.parametrize("arch", ["sm_75", "sm_86", "sm_90", "sm_120"])
def test_a_generic_load_is_costed_in_the_memory_that_its_address_is_in(compiler, tmp_path, arch):
    compiled = Compiled(compiler, tmp_path, SOURCE, arch)
    code = compiled.functions["k"]

    def load(*arguments):
        accesses = compiled.answers("k", arguments=arguments).accesses
        (access,) = (each for each in accesses if code[each.at].name == "LD")
        return access.space, access.figures and access.figures.most

    assert load(None, 1) == ("shared", 4)
    assert load(1 << 40, 0) == ("global", 16)
    assert load(1 << 40, None) == load(None, 0) == ("generic", None)
