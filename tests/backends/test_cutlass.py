import ctypes

import pytest
import torch

from gemmbench.backends import registry, tiles
from gemmbench.backends.cutlass.packing import pack_lookup, pack_plain
from gemmbench.stacks.builds import Target, nvcc_version
from gemmbench.stacks.install import stack_with
from gemmbench.stacks.lines import parse_point
from gemmbench.support.errors import Unsupported


def build_of(name, release, arch=90):
    root = stack_with([parse_point(f"cutlass-{release}")]).cutlass
    return registry.builtin()[name].build(Target(arch, root), tiles.choose(name, arch, 4096, 4096))


@pytest.mark.index
@pytest.mark.skipif(not nvcc_version(), reason="needs nvcc")
def test_a_kernel_compiles_against_a_real_release_with_no_gpu():
    build = build_of("cutlass-sm80-bf16", "3.7.0")
    assert ctypes.CDLL(str(build.ensure())).gemm_workspace(None) == 0
    assert build.cached() == build.ensure()


@pytest.mark.index
def test_the_headers_decide_what_a_release_can_do():
    assert "-DOWN_MIXED_SCHEDULES=1" in build_of("cutlass-int4", "3.5.1").flags
    assert "-DOWN_MIXED_SCHEDULES=0" in build_of("cutlass-int4", "3.7.0").flags
    with pytest.raises(Unsupported, match="too old"):
        build_of("cutlass-int4-reordered", "3.5.1")
    with pytest.raises(Unsupported, match="needs an sm90 GPU, and this is sm80"):
        build_of("cutlass-bf16", "3.7.0", arch=80)


def test_plain_packing_is_signed_with_even_k_in_the_low_nibble():
    codes = torch.tensor([[-8, 1], [7, -1]], dtype=torch.int8)
    assert pack_plain(None, codes)[1].view(torch.uint8).tolist() == [0x78, 0xF1]


def test_every_code_finds_its_product_in_the_lookup_table():
    codes = torch.arange(-8, 8, dtype=torch.int8)[:, None]
    _, packed, table = pack_lookup(None, codes, torch.full((1, 1), 0.5))
    negatives = table.flatten().tolist()
    entries = [0, *(-value for value in negatives[1:]), *negatives]
    nibbles = [byte >> shift & 15 for byte in packed.tolist() for shift in (0, 4)]
    assert [entries[nibble] for nibble in nibbles] == [code / 2 for code in range(-8, 8)]
