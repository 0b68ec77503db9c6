import pytest
import torch

import gemmbench
from gemmbench.backends import registry, tiles
from gemmbench.backends.torch.flags import applied, precision_settings
from gemmbench.support.errors import UsageError


@pytest.mark.parametrize(
    ("declared", "says"),
    [
        ({"dtype": "flaot32"}, "Did you mean float32"),
        ({"dtype": "bfloat16", "precision": "tf32"}, "precision= is for dtype='float32'"),
        ({"align": (8, 8)}, "one each for M, N and K"),
        ({"inputs": print}, "its own reference"),
        ({"scaling": "row"}, "scaling= is for dtype='float8_e4m3fn'"),
        ({"dtype": print}, "needs its brackets"),
    ],
)
def test_a_bad_declaration_says_what_is_wrong(declared, says):
    with pytest.raises(UsageError, match=says):
        gemmbench.kernel(**declared)


def test_a_kernel_is_still_a_function():
    @gemmbench.kernel(dtype=torch.float16)
    def mine(a, b):
        """Doubles."""
        return 2 * a * b

    assert (mine(3, 4), mine.__name__, mine.__doc__) == (24, "mine", "Doubles.")
    assert mine.spec.out_dtype == "float16"


def test_torch_kernels_set_their_own_switches_and_put_them_back():
    def switches():
        return [getattr(owner, name) for owner, name, _ in precision_settings(tf32=True)]

    a, seen = torch.ones(2, 2), []

    class Spy(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), keywords=None):
            seen.append(switches())

    with applied(precision_settings(tf32=True)):
        before = switches()
        with Spy():
            registry.builtin()["torch-fp32"](a, a, out=a)
        assert seen == [[value for _, _, value in precision_settings(tf32=False)]]
        assert switches() == before != seen[0]


def test_the_most_specific_tile_wins_and_every_kernel_has_a_fallback(monkeypatch):
    assert all("any any" in rows for rows in tiles.table().values())
    assert tiles.table().keys() <= registry.builtin().keys()
    rows = {key: {"row": n} for n, key in enumerate(["any any", "any decode", "sm90 large"])}
    monkeypatch.setitem(tiles.table(), "k", rows)
    asked = [(80, 4096, 4096), (90, 16, 4096), (90, 4096, 4096), (90, 128, 128)]
    assert [tiles.choose("k", *where)["row"] for where in asked] == [0, 1, 2, 0]
