"""On each GPU from Ampere on, a built-in kernel fits, or is skipped with the reason."""

import ctypes
import math
import re

import pytest

from gemmbench.backends import registry, tiles
from gemmbench.stacks.builds import Target, nvcc_version
from gemmbench.support.errors import Unsupported

pytest.importorskip("triton")
pytestmark = pytest.mark.filterwarnings("ignore:TRITON_DEFAULT_FP_FUSION")

from tests.backends.test_cutlass import root_of  # noqa: E402
from tests.backends.triton_compiles import NAMES, SHARED_BYTES, compiled, shared_bytes  # noqa: E402

PORTABLE = [f"cutlass-{name}" for name in ("simt", "sm80-tf32", "sm80-bf16", "sm80-int4")]


def buffers(tile):
    step = tile.get("block_k") or tile.get("block_bytes", 128)
    return (tile["block_m"] + tile.get("block_n", 128)) * step * tile["num_stages"]


@pytest.mark.parametrize("arch", SHARED_BYTES)
def test_each_triton_kernel_s_largest_tile_fits_in_shared_memory(arch):
    needs, skipped = {}, {}
    for name in NAMES:
        try:
            needs[name] = shared_bytes(name, arch, max(tiles.every(name, arch), key=buffers))
        except Unsupported as reason:
            skipped[name] = str(reason)
    assert {name: size for name, size in needs.items() if size > SHARED_BYTES[arch]} == {}
    assert all(f"this is sm{arch}" in reason for reason in skipped.values())
    assert bool(skipped) == (arch < 90)


def test_the_shortened_compile_gives_the_whole_one_s_shared_memory():
    tile = tiles.choose("triton-tma-bf16", 120, 4096, 4096) | {"num_stages": 6}
    early = shared_bytes("triton-tma-bf16", 120, tile)
    assert early == compiled("triton-tma-bf16", 120, tile).metadata.shared > SHARED_BYTES[120]


@pytest.mark.parametrize("name", ["triton-fp8-tensor", "triton-fp8-row"])
def test_on_ada_fp8_sums_move_to_float32_every_128_products(name):
    assert {tile["block_k"] for tile in tiles.every(name, 89)} == {128}
    tile = tiles.choose(name, 89, 1, 4096)
    additions = [
        len(re.findall(r"\badd(\.rn)?\.f32", compiled(kernel, 89, tile).asm["ptx"]))
        for kernel in (name, f"{name}-fast")
    ]
    sums_a_thread = tile["block_m"] * tile["block_n"] // (32 * tile["num_warps"])
    assert additions == [sums_a_thread, 0]


@pytest.mark.index
@pytest.mark.parametrize("arch", SHARED_BYTES)
def test_each_cutlass_kernel_is_for_this_gpu_and_fits_or_says_what_it_needs(arch):
    """Those for sm80 and later have the same buffers on every GPU. sm90's size their own."""
    target, built = Target(arch, root_of("4.2.0")), set()
    for name, kernel in registry.builtin().items():
        for tile in tiles.every(name, arch) if kernel.build and "cutlass" in name else ():
            try:
                kernel.build(target, tile)
            except Unsupported as reason:
                assert str(reason) == f"needs an sm90 GPU, and this is sm{arch}"
                continue
            built.add(name)
            if "stages" in tile:
                step = (tile["tile_m"] + tile["tile_n"]) * tile["tile_k"]
                size = math.prod([step, tile["stages"], kernel.operation.format.a.size])
                assert size <= SHARED_BYTES[arch]
    assert built > set(PORTABLE) if arch == 90 else built == set(PORTABLE)


@pytest.mark.slow
@pytest.mark.index
@pytest.mark.skipif(not nvcc_version(), reason="needs nvcc")
@pytest.mark.parametrize("arch", SHARED_BYTES)
@pytest.mark.parametrize("name", PORTABLE)
def test_each_portable_cutlass_kernel_compiles(name, arch):
    for tile in tiles.every(name, arch):
        build = registry.builtin()[name].build(Target(arch, root_of("4.2.0")), tile)
        assert ctypes.CDLL(str(build.ensure())).gemm_run
