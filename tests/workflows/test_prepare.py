import pytest

from gemmbench.backends import tiles
from gemmbench.worker import precompile
from gemmbench.workflows.prepare import prepare
from gemmbench.workflows.request import Request


@pytest.mark.index
def test_a_kernel_with_a_rule_is_built_with_its_tiles_and_no_other(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    built = []
    monkeypatch.setattr("gemmbench.workflows.prepare.nvcc_version", lambda: "13.0.88")
    monkeypatch.setattr(precompile.Build, "cached", lambda build: None)
    monkeypatch.setattr(precompile, "build_all", lambda builds: built.extend(builds) or [])
    prepare(Request(match=("cutlass-fp8-row/",), device="cuda"), "cutlass-4.2.0", 90, None)
    sizes = [sorted(flag for flag in build.flags if "-DTILE_" in flag) for build in built]
    assert sizes == [
        sorted(f"-D{key.upper()}={value}" for key, value in tile.items() if key.startswith("tile_"))
        for tile in tiles.every("cutlass-fp8-row", 90)
    ]


@pytest.mark.index
def test_the_longest_builds_start_first(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MAX_JOBS", "1")
    built = []
    monkeypatch.setattr("gemmbench.workflows.prepare.nvcc_version", lambda: "13.0.88")
    monkeypatch.setattr(precompile.Build, "cached", lambda build: None)
    monkeypatch.setattr(precompile.Build, "ensure", lambda build: built.append(build.source.stem))
    match = ("cutlass-simt/", "cutlass-fp8-row/", "cutlass-int4-f32scales/")
    prepare(Request(match=match, device="cuda"), "cutlass-4.2.0", 90, None)
    assert built.index("sm90_int4") < len(built) - 2
    assert built[-2:] == ["sm90_dense", "sm80"]
