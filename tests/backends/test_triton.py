"""Triton compiles for a GPU without one, so the built-in kernels' code is compiled here."""

import pytest
import torch

from gemmbench.backends import registry
from gemmbench.support.errors import Unsupported
from tests.conftest import run_module

pytest.importorskip("triton")
pytestmark = pytest.mark.filterwarnings("ignore:TRITON_DEFAULT_FP_FUSION")

from tests.backends.triton_compiles import SHARED_BYTES, compiled  # noqa: E402


@pytest.mark.parametrize(
    ("name", "arch", "instruction"),
    [
        ("triton-ieee", 90, "fma.rn.f32"),
        ("triton-fp8-row", 90, "e4m3.e4m3"),
        ("triton-int4", 86, "bf16.bf16"),
        ("triton-tma-bf16", 90, "cp.async.bulk.tensor"),
        ("triton-tma-fp8-row", 90, "cp.async.bulk.tensor"),
        ("triton-int8", 90, "s32.s8.s8"),
        ("triton-fp8-block", 90, "e4m3.e4m3"),
        ("triton-grouped", 90, "cp.async.bulk.tensor"),
    ],
)
def test_a_kernel_uses_the_unit_that_it_claims_and_fits_in_shared_memory(name, arch, instruction):
    kernel = compiled(name, arch)
    assert instruction in kernel.asm["ptx"]
    assert kernel.metadata.shared <= SHARED_BYTES[arch]


@pytest.mark.parametrize("name", ["triton-tma-bf16", "triton-fp8-row", "triton-mxfp8"])
def test_a_kernel_that_needs_a_newer_gpu_is_skipped(name):
    with pytest.raises(Unsupported, match="this is sm80"):
        compiled(name, 80)


def test_int4_packing_puts_each_half_of_a_group_in_its_own_nibble():
    from gemmbench.backends.triton.portable import pack_int4

    codes = torch.tensor([[-8], [7], [0], [1]], dtype=torch.int8)
    assert pack_int4(codes, 4).flatten().tolist() == [0x80, 0x9F]


def test_uint4_packing_keeps_the_codes_and_puts_each_zero_point_under_its_scale():
    from gemmbench.backends.triton.uint4 import pack_uint4

    codes = torch.tensor([[0], [15], [8], [9]], dtype=torch.uint8)
    scales = torch.tensor([[-2.0]], dtype=torch.bfloat16)
    _, packed, factors = pack_uint4(None, codes, scales, codes[1:2])
    assert packed.flatten().tolist() == [0x80, 0x9F]
    assert factors.item() % 2**32 == 0xC000_000F


def test_nvfp4_is_skipped_by_a_triton_that_cannot_emulate_it(monkeypatch):
    monkeypatch.delattr("triton._C.libtriton.ir.deduce_scale_factor", raising=False)
    with pytest.raises(Unsupported, match="too old: its NVFP4 needs Blackwell"):
        compiled("triton-nvfp4", 90)


def test_split_and_swapped_tiles_give_the_exact_product_on_ragged_shapes(tmp_path):
    done = run_module("tests.backends.split_interpreted", cwd=tmp_path, TRITON_INTERPRET="1")
    assert done.stdout == "exact\n", done.output


def test_a_swapped_tile_uses_hopper_s_tensor_cores_on_sixteen_rows():
    tile = registry.candidates("triton-tma-fp8-row-fast", "any")[0] | {"splits": 2}
    assert (
        "wgmma.mma_async.sync.aligned.m64n16k32"
        in (compiled("triton-tma-fp8-row-fast", 90, tile).asm["ptx"])
    )
