"""The rules in the real table, on any shape and any size of GPU."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gemmbench.backends import registry, rule, tiles
from gemmbench.backends.cuda.library import RUN_TIME_SETTINGS

RULES = {kernel: by_arch["sm90"] for kernel, by_arch in tiles.rules().items()}
sizes = st.one_of(st.integers(1, 300), st.integers(1, 2**20))


def compiled_in(tile):
    return {key: value for key, value in tile.items() if key not in RUN_TIME_SETTINGS}


@pytest.mark.parametrize("kernel", RULES)
def test_a_rule_has_few_tiles_and_check_all_configs_judges_each(kernel):
    assert 1 < len(RULES[kernel]) <= 5
    assert all(entry.tile in registry.candidates(kernel, "any") for entry in RULES[kernel])


@given(st.sampled_from(list(RULES)), sizes, sizes, sizes, st.integers(16, 160))
def test_a_pick_needs_no_new_build_and_leaves_no_split_empty(kernel, m, n, k, multiprocessors):
    tile = rule.choose(RULES[kernel], m, n, k, multiprocessors)
    assert compiled_in(tile) in [compiled_in(entry.tile) for entry in RULES[kernel]]
    steps = math.ceil(k / (tile.get("tile_k") or tile["block_k"]))
    assert tile.get("splits", 1) in range(kernel.startswith("triton"), steps + 1)


@pytest.mark.parametrize("kernel", ["cutlass-bf16", "triton-tma-bf16"])
def test_decoding_gets_a_narrow_swapped_tile_and_a_large_cube_a_wide_unsplit_one(kernel):
    narrow, wide = (rule.choose(RULES[kernel], m, 4096, 4096, 132) for m in (1, 4096))
    assert narrow["swap"] and narrow.get("tile_n", narrow.get("block_n")) == 16
    assert wide.get("tile_n", wide.get("block_n")) >= 192 and wide.get("splits", 1) <= 1
