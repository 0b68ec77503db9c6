import ctypes
import runpy
import shutil
import subprocess
import sys

import pytest
import torch

from gemmbench.backends import registry, tiles
from gemmbench.backends.cutlass.packing import pack_block_scales, pack_lookup, pack_plain
from gemmbench.stacks.builds import Target, nvcc_version
from gemmbench.stacks.install import stack_with
from gemmbench.stacks.lines import parse_point
from gemmbench.stacks.machine import find_gpu
from gemmbench.support.errors import Unsupported
from gemmbench.workflows.bisect.evidence import write_script


def root_of(release):
    return stack_with([parse_point(f"cutlass-{release}")]).cutlass


def build_at(name, root, arch=90):
    return registry.builtin()[name].build(Target(arch, root), tiles.choose(name, arch, 4096, 4096))


def build_of(name, release, arch=90):
    return build_at(name, root_of(release), arch)


@pytest.mark.slow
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


@pytest.mark.index
def test_an_old_release_gets_the_grouped_epilogue_that_it_has_and_no_block_scales():
    assert "-DTMA_EPILOGUE=0" in build_of("cutlass-grouped", "3.5.1").flags
    assert "-DTMA_EPILOGUE=1" in build_of("cutlass-grouped", "3.7.0").flags
    assert build_of("cutlass-int8", "3.5.1").source == build_of("cutlass-bias-gelu", "3.7.0").source
    for release in ("3.5.1", "3.7.0"):  # the second has block scales, but only one for each tile
        with pytest.raises(Unsupported, match="no scales for 1×128 blocks"):
            build_of("cutlass-fp8-block", release)


def test_row_scales_are_skipped_where_a_row_broadcast_has_stages(tmp_path):
    header = tmp_path / "include/cutlass/epilogue/fusion/sm90_visitor_load_tma_warpspecialized.hpp"
    header.parent.mkdir(parents=True)
    header.write_text("struct Sm90ScalarBroadcast; struct Sm90RowBroadcast;")
    with pytest.raises(Unsupported, match="no unpipelined row broadcast"):
        build_at("cutlass-fp8-row", tmp_path)


@pytest.mark.parametrize(
    "form", ["bf16", "fp8-tensor", "int8", "fp8-block", "bias-gelu", "grouped"]
)
def test_a_cutlass_without_the_headers_is_skipped_and_not_built(form, tmp_path):
    with pytest.raises(Unsupported, match="too old"):
        build_at(f"cutlass-{form}", tmp_path)


def test_block_scales_follow_each_change_of_api(tmp_path):
    folder = tmp_path / "include/cutlass/gemm"
    (folder / "collective").mkdir(parents=True)

    def switches(mainloop, schedule):
        name = "collective/sm90_mma_tma_gmma_ss_warpspecialized_fp8_blockwise_scaling.hpp"
        (folder / name).write_text(f"ScaleGranularityM {mainloop}")
        (folder / "dispatch_policy.hpp").write_text(
            f"KernelTmaWarpSpecializedCooperative{schedule}"
        )
        flags = build_at("cutlass-fp8-block", tmp_path).flags
        return ["-DSCALE_LAYOUTS=1" in flags, "-DNAMED_BLOCKWISE=1" in flags]

    assert switches("compact_order(scaleA_shape", "FP8BlockScaledAccum") == [False, False]
    assert switches("layout_SFA", "FP8BlockScaledAccum") == [True, False]
    assert switches("layout_SFA", "FP8Blockwise") == [True, True]
    with pytest.raises(Unsupported, match="in a way that no release does"):
        switches("make_ordered_layout(scaleA_shape", "FP8BlockScaledAccum")


@pytest.mark.index
@pytest.mark.parametrize("name", ["cutlass-grouped", "cutlass-int4"])
def test_a_reproducer_builds_as_the_release_that_it_is_given_needs(name, tmp_path, monkeypatch):
    old, new = root_of("3.5.1"), root_of("3.7.0")
    expected = {root: build_at(name, root).all_flags for root in (old, new)}
    script = registry.reproducer(name, tiles.choose(name, 90, 4096, 4096), Target(90, old))
    write_script(tmp_path, script, error_limit=None, seconds_limit=None)
    commands = []
    monkeypatch.setattr(subprocess, "run", lambda command, check: commands.append(command))
    monkeypatch.setattr(ctypes, "CDLL", str)
    for root, flags in expected.items():
        monkeypatch.setattr(sys, "argv", ["reproduce.py", str(root)])
        runpy.run_path(str(tmp_path / "reproduce.py"))["build"]()
        defines = sorted(word for word in commands.pop() if str(word).startswith("-D"))
        assert defines == sorted(flag for flag in flags if flag.startswith("-D"))


@pytest.mark.gpu
@pytest.mark.index
@pytest.mark.skipif(not find_gpu() or find_gpu().arch != 90, reason="needs an sm90 GPU")
def test_grouped_products_on_3_5_0_are_wrong_until_its_strides_are_in_bytes(cli):
    """This release also calls the driver directly, which builds do not link."""
    if tuple(map(int, nvcc_version().split("."))) < (12, 5):
        pytest.skip("before 12.5, nvcc takes the strides as that release gives them")
    mended = shutil.copytree(root_of("3.5.0"), cli.folder / "mended")
    header = mended / "include/cute/arch/copy_sm90_desc.hpp"
    header.write_text(header.read_text().replace("] >> 4));", "]));"))
    for root, status in ((root_of("3.5.0"), "fail"), (mended, "pass")):
        done = cli.check("-k=cutlass-grouped", "--shapes=512x256x128", CUTLASS_DIR=str(root))
        assert done.rows["cutlass-grouped"]["status"] == status, done.output


def test_block_scales_are_stored_tile_by_tile_and_then_with_rows_fastest():
    scale_a, scale_b = torch.rand(130, 3), torch.rand(3, 2)
    _, _, for_a, for_b = pack_block_scales(None, None, scale_a, scale_b)
    by_tile, by_block = for_a.chunk(2)
    assert torch.equal(by_tile.view(2, 3, 128)[0], scale_a[:128].t())
    assert torch.equal(by_tile.view(2, 3, 128)[1, :, :2], scale_a[128:].t())
    assert torch.equal(by_block.view(3, 256)[:, :130], scale_a.t())
    by_tile, by_block = for_b.chunk(2)
    assert torch.equal(by_tile.view(16, 3)[:2], scale_b.t())
    assert torch.equal(by_block.view(3, 16)[:, :2], scale_b)


def test_a_narrow_tile_gets_its_own_rows_of_block_scales_together():
    scale_a = torch.rand(40, 3)
    by_tile, _ = pack_block_scales(None, None, scale_a, torch.rand(3, 2), rows=16)[2].chunk(2)
    assert torch.equal(by_tile.view(8, 3, 16)[1], scale_a[16:32].t())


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
