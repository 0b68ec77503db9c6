"""Runs the split-K Triton kernel in Triton's interpreter, which must be chosen before import."""

import itertools

import torch

from gemmbench.backends.triton import split

# The interpreter runs one kernel at a time, and no assembly.
split.wait_for_previous_kernel = split.let_next_kernel_start = lambda: None
torch.manual_seed(0)
forms = ((0, 16), (1, 16), (1, 48))  # the last tile moves up in the second and third
for (swap, width), splits, scaling in itertools.product(forms, (1, 7), ("", "row")):
    m, n, k = 53, 72, 168  # all ragged, and with fewer steps along K than the most splits
    a, b = (torch.randint(-3, 4, size).half() for size in ((m, k), (n, k)))
    scales = (2.0 ** torch.randint(-2, 2, (m, 1)), 2.0 ** torch.randint(-2, 2, (1, n)))
    expected = a.float() @ b.float().T * (scales[0] * scales[1] if scaling else 1)
    out = torch.full((m, n), torch.nan)
    tile = {"block_m": 64, "block_n": width, "block_k": 32, "swap": swap, "splits": splits}
    modes = {"PRECISION": None, "SCALING": scaling, "PROMOTE": False}
    split.launch_split(
        a, b.T, scales if scaling else (), out, tile | {"num_warps": 4, "num_stages": 2}, **modes
    )
    assert torch.equal(out, expected), (swap, splits, scaling)
print("exact")
