"""Runs the split-K Triton kernel in Triton's interpreter, which must be chosen before import."""

import itertools

import torch

from gemmbench.backends.triton.split import launch_split

torch.manual_seed(0)
for swap, splits, scaling in itertools.product((0, 1), (1, 3, 7), ("", "row")):
    m, n, k = 21, 72, 168  # all ragged, and with fewer steps along K than the most splits
    a, b = (torch.randint(-3, 4, size).half() for size in ((m, k), (n, k)))
    scales = (2.0 ** torch.randint(-2, 2, (m, 1)), 2.0 ** torch.randint(-2, 2, (1, n)))
    expected = a.float() @ b.float().T * (scales[0] * scales[1] if scaling else 1)
    out = torch.full((m, n), torch.nan)
    tile = {"block_m": 64, "block_n": 16, "block_k": 32, "swap": swap, "splits": splits}
    modes = {"PRECISION": None, "SCALING": scaling, "PROMOTE": False}
    launch_split(a, b.T, scales if scaling else (), out, tile | {"split_k": 1}, **modes)
    assert torch.equal(out, expected), (swap, splits, scaling)
print("exact")
