"""A persistent bfloat16 GEMM for Hopper. One warp loads with TMA, and two warpgroups multiply.

It keeps to barriers and atoms, which change less between releases than the DSL's pipelines do.
"""

import functools
from typing import Any

import cutlass
import torch
from cuda.bindings.driver import CUstream
from cutlass import BFloat16, Float32, Int32, Int64, cute
from cutlass.cute.nvgpu import cpasync, warpgroup
from cutlass.cute.runtime import make_ptr

TILE_M, TILE_N, TILE_K, STAGES = 128, 256, 64, 4
BAND = 8  # rows of tiles that run together, so that they share operands in L2
WARPGROUP, MULTIPLIERS = 128, 256  # threads
LOADER_REGISTERS, MULTIPLIER_REGISTERS = 40, 232
STAGE_BYTES = (TILE_M + TILE_N) * TILE_K * 2
SWIZZLE_ALIGNMENT = 1024


def tile_position(index: Any, tiles_m: Any, tiles_n: Any) -> tuple[Any, Any]:
    band, within = index // (BAND * tiles_n), index % (BAND * tiles_n)
    height = cutlass.min(tiles_m - band * BAND, BAND)
    return band * BAND + within % height, within // height


def staged_layout(rows: int) -> Any:
    atom = warpgroup.make_smem_layout_atom(warpgroup.SmemLayoutAtomKind.K_SW128, BFloat16)
    return cute.tile_to_shape(atom, (rows, TILE_K, STAGES), order=(0, 1, 2))


def staged_buffer(allocator: Any, rows: int) -> Any:
    layout = staged_layout(rows)
    return allocator.allocate_tensor(BFloat16, layout.outer, SWIZZLE_ALIGNMENT, layout.inner)


def tma_source(pointer: Any, size: Any, k: Any, rows: int) -> Any:
    """The atom that loads `rows` of a K-major matrix, and that matrix as TMA addresses it."""
    stride = cute.assume(k, divby=8)
    matrix = cute.make_tensor(pointer, cute.make_layout((size, k), stride=(stride, 1)))
    one_stage = cute.slice_(staged_layout(rows), (None, None, 0))
    load = cpasync.CopyBulkTensorTileG2SOp()
    return cpasync.make_tiled_tma_atom(load, matrix, one_stage, (rows, TILE_K))


def tma_views(atom: Any, matrix: Any, buffer: Any, rows: int) -> Any:
    """The buffer by stage, and the matrix by tile and step along K."""
    tiled = cute.local_tile(matrix, (rows, TILE_K), (None, None))
    whole_tiles = (cute.group_modes(tensor, 0, 2) for tensor in (buffer, tiled))
    return cpasync.tma_partition(atom, 0, cute.make_layout(1), *whole_tiles)


def registers(shape: Any, dtype: Any) -> Any:
    make = getattr(cute, "make_rmem_tensor", None) or cute.make_fragment  # its earlier name
    return make(shape, dtype)


def tensor_cores() -> Any:
    modes = getattr(cute.nvgpu, "OperandMajorMode", None) or warpgroup.OperandMajorMode
    source = warpgroup.OperandSource.SMEM
    atom = warpgroup.MmaF16BF16Op(BFloat16, Float32, (64, TILE_N, 16), source, modes.K, modes.K)
    return cute.make_tiled_mma(cute.make_mma_atom(atom), (MULTIPLIERS // WARPGROUP, 1, 1))


def side_by_side(words: Any, first: int, thread: Any) -> Any:
    """Four threads hold two columns each of four blocks. They swap, to hold one block's eight."""
    own = [words[first + 2 * block] for block in range(4)]
    for distance, low in ((1, 0), (1, 2), (2, 0), (2, 1)):
        high, is_upper = low + distance, 0 - thread // distance % 2  # all ones, or all zeros
        sent = own[high] ^ ((own[low] ^ own[high]) & is_upper)
        change = sent ^ cute.arch.shuffle_sync_bfly(sent, distance)
        own[low] ^= change & is_upper
        own[high] ^= change ^ (change & is_upper)
    eight = registers(4, Int32)
    for index, word in enumerate(own):
        eight[index] = word
    return eight


def store(words: Any, address: Any) -> None:
    pointer = cute.make_ptr(Int32, address, cute.AddressSpace.gmem, assumed_align=16)
    cute.autovec_copy(words, cute.make_tensor(pointer, cute.make_layout(4)))


@cute.kernel
def dsl_gemm(
    load_a: cute.CopyAtom,
    a: cute.Tensor,
    load_b: cute.CopyAtom,
    b: cute.Tensor,
    out: Int64,
    mma: cute.TiledMma,
    m: Int32,
    n: Int32,
    k: Int32,
) -> None:
    """`out` is an address, since DSL 4.2 cannot compile a tensor with 64-bit strides."""
    thread, first_tile = cute.arch.thread_idx()[0], cute.arch.block_idx()[0]
    blocks = cute.arch.grid_dim()[0]
    warp = cute.arch.make_warp_uniform(cute.arch.warp_idx())
    tiles_m, tiles_n = cute.ceil_div(m, TILE_M), cute.ceil_div(n, TILE_N)
    steps = cute.ceil_div(k, TILE_K)

    allocator = cutlass.utils.SmemAllocator()
    buffer_a, buffer_b = staged_buffer(allocator, TILE_M), staged_buffer(allocator, TILE_N)
    full, empty = allocator.allocate_array(Int64, STAGES), allocator.allocate_array(Int64, STAGES)
    if thread == 0:
        for barrier in cutlass.range_constexpr(STAGES):
            cute.arch.mbarrier_init(full + barrier, 1)
            cute.arch.mbarrier_init(empty + barrier, MULTIPLIERS // 32)  # one from each warp
    cute.arch.mbarrier_init_fence()
    cute.arch.barrier()

    # Each side counts its steps over all tiles, which gives the stage and its barriers' phase.
    if warp < WARPGROUP // 32:
        cute.arch.warpgroup_reg_dealloc(LOADER_REGISTERS)
        if warp == 0:
            to_a, from_a = tma_views(load_a, a, buffer_a, TILE_M)
            to_b, from_b = tma_views(load_b, b, buffer_b, TILE_N)
            loaded = Int32(0)
            for index in cutlass.range(first_tile, tiles_m * tiles_n, blocks):
                tile_m, tile_n = tile_position(index, tiles_m, tiles_n)
                for step in cutlass.range(steps, unroll=1):
                    stage = loaded % STAGES
                    cute.arch.mbarrier_wait(empty + stage, (loaded // STAGES + 1) % 2)
                    arrival = full + stage
                    with cute.arch.elect_one():
                        cute.arch.mbarrier_arrive_and_expect_tx(arrival, STAGE_BYTES)
                    tile_a, tile_b = from_a[None, tile_m, step], from_b[None, tile_n, step]
                    cute.copy(load_a, tile_a, to_a[None, stage], tma_bar_ptr=arrival)
                    cute.copy(load_b, tile_b, to_b[None, stage], tma_bar_ptr=arrival)
                    loaded += 1
    else:
        cute.arch.warpgroup_reg_alloc(MULTIPLIER_REGISTERS)
        shared_by_group = mma.get_slice((warp // 4 - 1) * WARPGROUP)
        left = mma.make_fragment_A(shared_by_group.partition_A(buffer_a))
        right = mma.make_fragment_B(shared_by_group.partition_B(buffer_b))
        tile = cute.make_identity_tensor((TILE_M, TILE_N))
        places = mma.get_slice(thread - WARPGROUP).partition_C(tile)
        total, rounded = registers(places.shape, Float32), registers(places.shape, BFloat16)
        words = cute.recast_tensor(rounded, Int32)
        used = Int32(0)
        for index in cutlass.range(first_tile, tiles_m * tiles_n, blocks):
            mma.set(warpgroup.Field.ACCUMULATE, False)  # the first product clears the total
            for step in cutlass.range(steps, unroll=1):
                stage = used % STAGES
                cute.arch.mbarrier_wait(full + stage, used // STAGES % 2)
                warpgroup.fence()
                for part in cutlass.range_constexpr(TILE_K // 16):
                    at = (None, None, part, stage)
                    cute.gemm(mma, total, left[at], right[at], total)
                    mma.set(warpgroup.Field.ACCUMULATE, True)
                warpgroup.commit_group()
                warpgroup.wait_group(1)  # for the step before, whose stage is then free
                if step > 0:
                    with cute.arch.elect_one():
                        cute.arch.mbarrier_arrive(empty + (used - 1) % STAGES)
                used += 1
            warpgroup.wait_group(0)
            with cute.arch.elect_one():
                cute.arch.mbarrier_arrive(empty + (used - 1) % STAGES)

            rounded.store(total.load().to(BFloat16))
            tile_m, tile_n = tile_position(index, tiles_m, tiles_n)
            for half in cutlass.range_constexpr(2):
                row = tile_m * TILE_M + places[2 * half][0]
                for span in cutlass.range_constexpr(TILE_N // 32):
                    eight = side_by_side(words, half + 8 * span, thread)
                    column = tile_n * TILE_N + 32 * span + 8 * (thread % 4)
                    if row < m and column < n:
                        store(eight, out + 2 * (Int64(row) * Int64(n) + Int64(column)))


@cute.jit
def start(
    a: cute.Pointer,
    b: cute.Pointer,
    out: Int64,
    m: Int32,
    n: Int32,
    k: Int32,
    blocks: Int32,
    stream: CUstream,
) -> None:
    load_a, matrix_a = tma_source(a, m, k, TILE_M)
    load_b, matrix_b = tma_source(b, n, k, TILE_N)
    dsl_gemm(load_a, matrix_a, load_b, matrix_b, out, tensor_cores(), m, n, k).launch(
        grid=(blocks, 1, 1),
        block=(WARPGROUP + MULTIPLIERS, 1, 1),
        min_blocks_per_mp=1,
        stream=stream,
    )


def _arguments(addresses: tuple[int, ...], sizes: tuple[int, ...], stream: int) -> list[Any]:
    a, b = (
        make_ptr(BFloat16, at, cute.AddressSpace.gmem, assumed_align=16) for at in addresses[:2]
    )
    return [a, b, Int64(addresses[2]), *map(Int32, sizes), CUstream(stream)]


@functools.cache
def compiled() -> Any:
    """Once, for every shape."""
    return cute.compile(start, *_arguments((16, 16, 16), (8, 8, 8, 1), 0))


def launch_persistent(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
    (m, n), k = out.shape, len(b)
    tiles = -(-m // TILE_M) * -(-n // TILE_N)
    blocks = min(tiles, torch.cuda.get_device_properties(a.device).multi_processor_count)
    addresses = a.data_ptr(), b.data_ptr(), out.data_ptr()
    compiled()(*_arguments(addresses, (m, n, k, blocks), torch.cuda.current_stream().cuda_stream))
