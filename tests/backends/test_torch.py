"""What torch's kernels for other GPUs do before their call, which needs no GPU."""

import itertools
import re

import pytest
import torch

from gemmbench.backends import registry
from gemmbench.backends.torch import quantised
from gemmbench.model.problem import Problem
from gemmbench.stacks.builds import Target
from gemmbench.support.errors import Unsupported

TILE = {"block_m": 128, "block_n": 128, "block_k": 64, "num_warps": 4, "num_stages": 3}


def prepared(monkeypatch, name, arch, shape="132x144x288"):
    monkeypatch.setattr(quantised, "current_target", lambda: Target(arch, None))
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    kernel = registry.builtin()[name]
    operands = kernel.operation.random(Problem.parse(shape), "cpu", 0)
    return operands, kernel.prepared(tuple(operands.values()))


def test_block_scales_are_column_major_and_bs_are_padded(monkeypatch):
    operands, (_, _, scale_a, scale_b) = prepared(monkeypatch, "torch-fp8-block", 90)
    assert (scale_a.stride(), scale_b.shape, scale_b.stride()) == ((1, 132), (4, 2), (1, 4))
    assert scale_a.equal(operands["scale_a"]) and scale_b[:3].equal(operands["scale_b"])


@pytest.mark.parametrize("name", ["torch-mxfp4", "torch-nvfp4"])
def test_codes_and_scales_lie_where_blackwell_reads_them(monkeypatch, name):
    operands, (a, b, scale_a, scale_b, *_) = prepared(monkeypatch, name, 100)
    assert (a.view(torch.uint8) >> 4).equal(operands["a"][:, 1::2])
    assert (b.view(torch.uint8) & 15).equal(operands["b"][::2]) and b.stride(0) == 1
    for packed, scales in ((scale_a, operands["scale_a"]), (scale_b, operands["scale_b"].t())):
        packed, scales = (tensor.view(torch.uint8).tolist() for tensor in (packed, scales))
        across = -(-len(scales[0]) // 4)
        for row, column in itertools.product(range(len(scales)), range(len(scales[0]))):
            tile = row // 128 * across + column // 4
            place = 512 * tile + row % 32 * 16 + row % 128 // 32 * 4 + column % 4
            assert packed[place] == scales[row][column]


@pytest.mark.parametrize("name", ["torch-mxfp8", "torch-mxfp4", "torch-nvfp4"])
def test_before_blackwell_mx_and_nvfp4_are_skipped(monkeypatch, name):
    with pytest.raises(Unsupported, match=r"needs Blackwell.* this is sm90"):
        prepared(monkeypatch, name, 90, "16x16x32")


def test_inductor_is_held_to_one_tile_of_its_template():
    from gemmbench.backends.torch import inductor

    described = "BLOCK_K=64, BLOCK_M={}, BLOCK_N=16, EVEN_K=True, num_stages=3, num_warps={}"
    pattern = inductor.choice_pattern(TILE, 17, 8, 4096)
    matches = [bool(re.search(pattern, described.format(*tile))) for tile in [(32, 2), (32, 4)]]
    assert matches == [True, False]
    with pytest.raises(RuntimeError, match="did not compile the product to its Triton template"):
        inductor.require_template("extern_kernels.mm(arg0_1, arg1_1, out=buf0)")
    with torch.compiler.set_stance("force_eager"), pytest.raises(RuntimeError, match="eagerly"):
        inductor.compiled_product(torch.ones(8, 8), torch.ones(8, 8), TILE)
