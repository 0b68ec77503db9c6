"""A persistent Triton GEMM that moves its tiles with TMA. Needs sm90 and tensor descriptors."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from gemmbench.backends.triton.portable import scaled, tile_position, wait_for_previous_kernel
from gemmbench.model.measurement import Tile


@triton.jit(do_not_specialize=["m"])
def persistent_gemm(
    a: tl.tensor,
    b: tl.tensor,
    out: tl.tensor,
    scale_a: tl.tensor,
    scale_b: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    PROGRAMS: tl.constexpr,
    PRECISION: tl.constexpr,
    SCALING: tl.constexpr,
    PROMOTE: tl.constexpr,
    block_m: tl.constexpr,
    block_n: tl.constexpr,
    block_k: tl.constexpr,
    group_m: tl.constexpr,
    halves: tl.constexpr,
    flatten: tl.constexpr,
) -> None:
    wait_for_previous_kernel()
    tiles_m, tiles_n = tl.cdiv(m, block_m), tl.cdiv(n, block_n)
    # TMA is slow on rows past the end, so the last tiles move up, and repeat a few results.
    last_row = tl.maximum(m - block_m, 0)
    # The store counts tiles for itself, so the next tile's loads need not wait for it.
    stored = tl.program_id(0) - PROGRAMS
    for index in tl.range(tl.program_id(0), tiles_m * tiles_n, PROGRAMS, flatten=flatten == 1):
        tile_m, tile_n = tile_position(index, tiles_m, tiles_n, group_m)
        total = tl.zeros((block_m, block_n), tl.float32)
        for step in range(tl.cdiv(k, block_k)):
            left = a.load([tl.minimum(tile_m * block_m, last_row), step * block_k])
            right = b.load([tile_n * block_n, step * block_k]).T
            if PROMOTE:
                total = tl.dot(left, right, total, max_num_imprecise_acc=block_k)
            else:
                total = tl.dot(left, right, total, input_precision=PRECISION)
        stored += PROGRAMS
        tile_m, tile_n = tile_position(stored, tiles_m, tiles_n, group_m)
        row, column = tl.minimum(tile_m * block_m, last_row), tile_n * block_n
        rows, columns = row + tl.arange(0, block_m), column + tl.arange(0, block_n)
        result = scaled(total, scale_a, scale_b, rows, columns, m, n, SCALING).to(out.dtype)
        if halves:  # half the staging memory, which buys the loads another stage
            first, second = result.reshape(block_m, 2, block_n // 2).permute(0, 2, 1).split()
            out.store([row, column], first)
            out.store([row, column + block_n // 2], second)
        else:
            out.store([row, column], result)


def launch_persistent(
    a: Tensor, b: Tensor, scales: tuple[Tensor, ...], out: Tensor, tile: Tile, **modes: Any
) -> None:
    (m, n), k = out.shape, len(b)
    block_m, block_n, block_k = tile["block_m"], tile["block_n"], tile["block_k"]
    multiprocessors = torch.cuda.get_device_properties(a.device).multi_processor_count
    settings = dict(tile)
    programs = multiprocessors * settings.pop("resident")
    persistent_gemm[(min(programs, triton.cdiv(m, block_m) * triton.cdiv(n, block_n)),)](
        TensorDescriptor(a, [m, k], [k, 1], [block_m, block_k]),
        TensorDescriptor(b, [n, k], [k, 1], [block_n, block_k]),
        TensorDescriptor(out, [m, n], [n, 1], [block_m, block_n >> tile["halves"]]),
        *(*(scales or (out, out)), m, n, k),
        PROGRAMS=programs,
        launch_pdl=True,
        **modes,
        **settings,
    )
