"""torch.compile, held to one tile of Inductor's Triton template. It imports no more than torch."""

import functools
from collections.abc import Callable
from typing import Any
from unittest import mock

import torch
from torch._inductor.graph import GraphLowering

from gemmbench.model.measurement import Tile

_SMALLEST_BLOCK = 16
_ELEMENTS_FOR_A_WARP = 256


def _product(a: Any, b: Any) -> Any:
    # Dynamo runs a function eagerly, and says nothing, if it is disabled or at its limit.
    if not torch.compiler.is_compiling():
        raise RuntimeError("torch.compile ran the function eagerly")
    return a @ b


def choice_pattern(tile: Tile, m: int, n: int, k: int) -> str:
    """Matches how Inductor describes the tile, once it has shrunk that to fit the shape."""
    blocks = {
        name: min(tile[name.lower()], max(1 << (size - 1).bit_length(), _SMALLEST_BLOCK))
        for name, size in (("BLOCK_M", m), ("BLOCK_N", n), ("BLOCK_K", k))
    }
    warps = min(tile["num_warps"], blocks["BLOCK_M"] * blocks["BLOCK_N"] // _ELEMENTS_FOR_A_WARP)
    wanted = blocks | {"num_stages": tile["num_stages"], "num_warps": warps}
    return "".join(rf"(?=.*\b{name}={value}\b)" for name, value in wanted.items())


def require_template(code: str) -> None:
    if "triton_heuristics.template(" not in code or "extern_kernels." in code:
        raise RuntimeError("Inductor did not compile the product to its Triton template")


@functools.cache
def _compiled(pattern: str) -> Callable[[Any, Any], Any]:
    options = {
        "max_autotune_gemm": True,
        "max_autotune_gemm_backends": "TRITON",
        "test_configs.autotune_choice_desc_regex": pattern,  # one choice, so nothing is tuned
        "triton.num_decompose_k_splits": 0,  # or a long K goes to cuBLAS's bmm
        "shape_padding": False,  # which Inductor decides by timing
        "compile_threads": 1,  # a pool takes longer to start than one kernel to compile
    }

    def backend(graph: Any, inputs: list[Any]) -> Any:
        written: list[str] = []
        with mock.patch.object(GraphLowering, "save_output_code", written.append):
            compiled = torch._inductor.compile(graph, inputs, options)
        require_template("".join(written))
        return compiled

    return torch.compile(_product, backend=backend, fullgraph=True, dynamic=False)


def compiled_product(a: Any, b: Any, tile: Tile) -> Any:
    return _compiled(choice_pattern(tile, len(a), b.shape[1], len(b)))(a, b)
