"""Real compilers make the code that is read here. Only the launch is written by hand."""

import pytest

from gemmbench.model.code import Binaries, KernelCode
from gemmbench.stacks import listings, sass
from gemmbench.stacks.builds import Build, Target, find_nvcc
from gemmbench.stacks.cache import cache_dir
from gemmbench.support.files import write_text
from gemmbench.verdicts.code_changes import code_changes, mix_of
from gemmbench.worker.binaries import located, triton_cubins

pytestmark = pytest.mark.filterwarnings("ignore:TRITON_DEFAULT_FP_FUSION")

SOURCE = """
extern "C" __global__ void dot(const float* a, const float* b, float* out, int k) {
#ifdef CONTROL
  asm volatile(CONTROL);
#endif
  float total = 0;
#pragma unroll 1
  for (int at = 0; at < k; at += STEP)
    for (int step = 0; step < STEP; ++step) total = fmaf(a[at + step], b[at + step], total);
  *out = total;
}
"""
# A wait that the assembler has moved to the end, and that jumps back past the loop's start.
DUMP = """
    code for sm_90a
        Function : gemm
    /*0000*/ SYNCS.TRYWAIT P0, [UR4] ;  /* 0x0000000000000001 */
    /*0010*/ @!P0 BRA 0x80 ;            /* 0x0000000000000002 */
    /*0020*/ HGMMA.64x256x16 R24 ;      /* 0x0000000000000003 */
    /*0030*/ @P1 BRA 0x0 ;              /* 0x0000000000000004 */
    /*0040*/ @!P2 BRA 0xb0 ;            /* 0x0000000000000005 */
    /*0050*/ HGMMA.64x256x16 R24 ;      /* 0x0000000000000006 */
    /*0060*/ HGMMA.64x256x16 R24 ;      /* 0x0000000000000007 */
    /*0070*/ EXIT ;                     /* 0x0000000000000008 */
    /*0080*/ SYNCS.TRYWAIT P0, [UR4] ;  /* 0x0000000000000009 */
    /*0090*/ @!P0 BRA 0x80 ;            /* 0x000000000000000a */
    /*00a0*/ BRA 0x20 ;                 /* 0x000000000000000b */
    /*00b0*/ NANOSLEEP 0x20 ;           /* 0x000000000000000c */
    /*00c0*/ BRA 0x50 ;                 /* 0x000000000000000d */
"""


def launch(name, **more):
    sizes = {"grid": [64, 1, 1], "block": [256, 1, 1], "shared_bytes": 0, "resident_blocks": 2}
    return {"name": name, "registers": 32, "spill_bytes": 0, **sizes, **more}


def read(name, cubins=(), libraries=()):
    return listings.disassemble(located([launch(name)], cubins, libraries, 90))


def test_a_jump_backwards_that_closes_no_loop_is_not_the_main_loop():
    (function,) = sass.functions_for(DUMP, "gemm", 90)
    assert function.main_loop_opcodes == {"BRA": 4, "SYNCS": 2, "HGMMA": 1}
    assert "L0:\n|   SYNCS.TRYWAIT P0, [UR4]\n|   @!P0 BRA L3\n" in function.listing
    assert "    NANOSLEEP 0x20\n" in function.listing


def test_the_code_for_this_gpu_is_taken_from_a_library_for_several():
    versions = {80: "01 */", 86: "0e */", 90: "0f */"}
    dump = "".join(DUMP.replace("90a", str(sm)).replace("01 */", v) for sm, v in versions.items())
    on = {sm: [f.digest for f in sass.functions_for(dump, "gemm", sm)] for sm in (80, 86, 89, 100)}
    assert on[89] == on[86] != on[80] and len(on[80]) == 1 and not on[100]


def test_a_triton_kernel_s_cubin_is_caught_and_its_loop_is_counted():
    pytest.importorskip("triton")
    from tests.backends.triton_compiles import compiled

    with triton_cubins() as cubins:
        compiled("triton-tf32x3")
    (code,) = read("dense_gemm", cubins)
    # Three products, of four steps of 8 along a K of 32.
    assert mix_of(code)["tensor"] == 12 and code.resident_warps == 16


@pytest.mark.skipif(not find_nvcc(), reason="needs nvcc")
def test_two_builds_of_a_kernel_are_told_apart_and_both_listings_are_saved(tmp_path):
    pytest.importorskip("triton")  # for its cuobjdump
    (source := tmp_path / "dot.cu").write_text(SOURCE)
    one, four = (Build(source, Target(90, None), (f"-DSTEP={n}",)).ensure() for n in (1, 4))
    old, new = read("dot", libraries=[one, source]), read("dot", libraries=[four])
    assert [mix_of(code)["float arithmetic"] for code in (*old, *new)] == [1, 4]
    assert "0 tensor, 2 → 8 load" in list(code_changes(old, new))[1]
    assert list(code_changes(old, read("dot", libraries=[one]))) == [
        "the launched code is identical"
    ]
    saved = listings.copy(old + new, tmp_path / "report")
    assert [path.read_text().count("|   FFMA") for path in saved] == [1, 4]
    assert "several kernels" in read("dot", libraries=[one, four])[0].unlisted
    assert "closed" in read("nvjet", libraries=[one])[0].unlisted


@pytest.mark.skipif(not find_nvcc(), reason="needs nvcc")
@pytest.mark.parametrize("control", ["wait", "launch_dependents", None])
def test_either_half_of_dependent_launch_is_seen_in_the_code(tmp_path, control):
    pytest.importorskip("triton")
    define = f'#define CONTROL "griddepcontrol.{control};"' if control else ""
    (source := tmp_path / "dot.cu").write_text(define + SOURCE)
    (code,) = read("dot", libraries=[Build(source, Target(90, None), ("-DSTEP=1",)).ensure()])
    assert code.dependent_launch is bool(control)


def test_without_a_disassembler_the_figures_are_still_given():
    (code,) = listings.disassemble(Binaries([launch("k")], {"k": ["k.cubin"]}, 90, []))
    assert code.registers == 32 and "needs cuobjdump" in code.unlisted


def test_a_stored_digest_cannot_name_a_file_elsewhere(tmp_path):
    write_text(cache_dir(listings.FOLDER, "../secret.sass"), "x")
    code = KernelCode("k", digest="../secret")
    assert listings.copy([code], tmp_path / "site/listings") == []
