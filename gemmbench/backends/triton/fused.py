"""A persistent TMA GEMM over a batch, with an epilogue: int8's scales, or a bias and GELU."""

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from gemmbench.backends.triton.portable import scaled, tile_position
from gemmbench.model.measurement import Tile


@triton.jit
def gelu_tanh(x: tl.tensor) -> tl.tensor:
    """(1 + tanh u) / 2 is the sigmoid of 2u, which does not cancel where x is negative."""
    twice_u = 1.5957691216057308 * x * (1 + 0.044715 * x * x)  # the factor is 2·√(2/π)
    return x / (1 + tl.exp(-twice_u))


@triton.jit
def finished(
    total: tl.tensor,
    first: tl.tensor,
    second: tl.tensor,
    row: tl.tensor,
    column: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    EPILOGUE: tl.constexpr,
) -> tl.tensor:
    """`first` and `second` are the scales of A and B, or `first` is the bias."""
    rows, columns = row + tl.arange(0, total.shape[0]), column + tl.arange(0, total.shape[1])
    result = total.to(tl.float32)
    if EPILOGUE == "scales":
        result = scaled(result, first, second, rows, columns, m, n, "row")
    if EPILOGUE == "bias-gelu":
        bias = tl.load(first + columns, mask=columns < n).to(tl.float32)
        result = gelu_tanh(result + bias[None, :])
    return result


@triton.jit(do_not_specialize=["count", "m", "n", "k"])
def fused_gemm(
    a: tl.tensor,
    b: tl.tensor,
    out: tl.tensor,
    first: tl.tensor,
    second: tl.tensor,
    count: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    PROGRAMS: tl.constexpr,
    SUMS: tl.constexpr,
    EPILOGUE: tl.constexpr,
    block_m: tl.constexpr,
    block_n: tl.constexpr,
    block_k: tl.constexpr,
    flatten: tl.constexpr,
) -> None:
    tiles_m, tiles_n = tl.cdiv(m, block_m), tl.cdiv(n, block_n)
    tiles = tiles_m * tiles_n
    # The store counts tiles for itself, so the next tile's loads need not wait for it.
    stored = tl.program_id(0) - PROGRAMS
    for index in tl.range(tl.program_id(0), count * tiles, PROGRAMS, flatten=flatten == 1):
        batch = index // tiles
        tile_m, tile_n = tile_position(index % tiles, tiles_m, tiles_n, 8)
        total = tl.zeros((block_m, block_n), SUMS)
        for step in range(tl.cdiv(k, block_k)):
            left = a.load([batch, tile_m * block_m, step * block_k]).reshape(block_m, block_k)
            right = b.load([batch, tile_n * block_n, step * block_k]).reshape(block_n, block_k)
            total = tl.dot(left, right.T, total, out_dtype=SUMS)
        stored += PROGRAMS
        tile_m, tile_n = tile_position(stored % tiles, tiles_m, tiles_n, 8)
        # In halves, which takes half the staging memory and so buys the loads another stage.
        halves = total.reshape(block_m, 2, block_n // 2).permute(0, 2, 1).split()
        for half in tl.static_range(2):
            row, column = tile_m * block_m, tile_n * block_n + half * (block_n // 2)
            result = finished(halves[half], first, second, row, column, m, n, EPILOGUE)
            out.store([stored // tiles, row, column], result.to(out.dtype).reshape(out.block_shape))


def launch_fused(
    a: Tensor, b: Tensor, *factors: Tensor, out: Tensor, tile: Tile, epilogue: str = ""
) -> None:
    (m, n), k = out.shape[-2:], a.shape[-1]
    count = out.numel() // (m * n)
    block_m, block_n, block_k = tile["block_m"], tile["block_n"], tile["block_k"]
    settings = dict(tile)
    multiprocessors = torch.cuda.get_device_properties(a.device).multi_processor_count
    programs = multiprocessors * settings.pop("resident")
    first, second = (*factors, out, out)[:2]  # any pointer will do for one that is not read
    fused_gemm[(min(programs, count * triton.cdiv(m, block_m) * triton.cdiv(n, block_n)),)](
        TensorDescriptor(a, [count, m, k], [m * k, k, 1], [1, block_m, block_k]),
        TensorDescriptor(b, [count, n, k], [n * k, k, 1], [1, block_n, block_k]),
        TensorDescriptor(out, [count, m, n], [m * n, n, 1], [1, block_m, block_n // 2]),
        first,
        second,
        count,
        m,
        n,
        k,
        PROGRAMS=programs,
        SUMS=tl.int32 if a.dtype == torch.int8 else tl.float32,
        EPILOGUE=epilogue,
        **settings,
    )
