"""Triton compiles for a GPU without one, so every built-in kernel's code is compiled here."""

import pytest
import torch

from gemmbench.kernels import registry, tiles
from gemmbench.problems.formats import FP8

triton = pytest.importorskip("triton")

TYPES = {"float32": "fp32", "bfloat16": "bf16", "float16": "fp16", FP8: "fp8e4nv"}


def compile_for_sm90(function, types, constants, tile):
    from triton.backends.compiler import GPUTarget

    constants = constants | {key: tile[key] for key in tile if key in function.arg_names}
    signature = {
        name: "constexpr" if name in constants else types.get(name, "i32")
        for name in function.arg_names
    }
    aligned = {
        (index,): [["tt.divisibility", 16]]
        for index, kind in enumerate(signature.values())
        if kind == "i32" or kind.startswith("*")
    }
    source = triton.compiler.ASTSource(function, signature, constants, aligned)
    options = {key: tile[key] for key in ("num_warps", "num_stages")}
    return triton.compile(source, target=GPUTarget("cuda", 90, 32), options=options)


def modes(spec, precision):
    promote = spec.dtype == FP8 and not spec.fast_accumulation
    return {"PRECISION": precision, "SCALING": spec.scaling, "PROMOTE": promote}


@pytest.mark.parametrize(
    ("name", "precision", "instruction"),
    [("triton-ieee", "ieee", "fma.rn.f32"), ("triton-fp8-row", None, "e4m3.e4m3")],
)
def test_portable_kernel_compiles_to_the_unit_that_it_claims(name, precision, instruction):
    from gemmbench.kernels.triton.portable import dense_gemm

    spec = registry.builtin()[name].spec
    types = {"a": TYPES[spec.dtype], "b": TYPES[spec.dtype], "out": TYPES[spec.out_dtype]}
    types = {
        key: f"*{kind}" for key, kind in (types | {"scale_a": "fp32", "scale_b": "fp32"}).items()
    }
    unit_stride = "b_k_stride" if spec.b_layout == "column" else "b_column_stride"
    constants = modes(spec, precision) | {"WHOLE_K": False, "a_k_stride": 1, unit_stride: 1}
    tile = tiles.choose(name, 90, 4096, 4096)
    assert instruction in compile_for_sm90(dense_gemm, types, constants, tile).asm["ptx"]


@pytest.mark.parametrize("name", ["triton-tma-bf16", "triton-tma-fp8-row"])
def test_persistent_kernel_uses_tma_and_fits_in_shared_memory(name):
    from gemmbench.kernels.triton.tma import persistent_gemm

    spec, tile = registry.builtin()[name].spec, tiles.choose(name, 90, 4096, 4096)
    m, n, k = (tile[f"block_{axis}"] for axis in "mnk")
    types = {
        "a": f"tensordesc<{TYPES[spec.dtype]}[{m}, {k}]>",
        "b": f"tensordesc<{TYPES[spec.dtype]}[{n}, {k}]>",
        "out": f"tensordesc<bf16[{m}, {n >> tile['halves']}]>",
        "scale_a": "*fp32",
        "scale_b": "*fp32",
    }
    compiled = compile_for_sm90(persistent_gemm, types, modes(spec, None) | {"PROGRAMS": 132}, tile)
    assert "cp.async.bulk.tensor" in compiled.asm["ptx"]
    assert compiled.metadata.shared <= 227 * 1024


def test_int4_kernel_compiles():
    from gemmbench.kernels.triton.portable import int4_gemm

    types = dict.fromkeys(("a", "scales", "zeros", "out"), "*bf16") | {"codes": "*u8"}
    tile = tiles.choose("triton-int4", 90, 16, 8192)
    assert "bf16.bf16" in compile_for_sm90(int4_gemm, types, {"GROUP": 128}, tile).asm["ptx"]


def test_int4_packing_puts_each_half_of_a_group_in_its_own_nibble():
    from gemmbench.kernels.triton.portable import pack_int4

    codes = torch.tensor([[-8], [7], [0], [1]], dtype=torch.int8)
    assert pack_int4(codes, 4).flatten().tolist() == [0x80, 0x9F]
