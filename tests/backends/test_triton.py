"""Triton compiles for a GPU without one, so the built-in kernels' code is compiled here."""

import pytest
import torch

from gemmbench.support.errors import Unsupported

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
