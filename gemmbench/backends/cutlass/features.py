"""What a CUTLASS can do, read from its headers, since a commit has no version to go by.

Each `ask_` function gives the defines that suit the CUTLASS at `root`, or raises Unsupported.
"""

from pathlib import Path
from typing import NamedTuple

from gemmbench.stacks.cutlass import header_text
from gemmbench.support.errors import Unsupported

_SCHEDULES = "gemm/dispatch_policy.hpp"
_STREAM_K = "gemm/kernel/sm90_tile_scheduler_stream_k.hpp"
_VISITORS = "epilogue/fusion/sm90_visitor_load_tma_warpspecialized.hpp"
_BLOCK_MAINLOOP = "gemm/collective/sm90_mma_tma_gmma_ss_warpspecialized_fp8_blockwise_scaling.hpp"


class Switch(NamedTuple):
    """A define that chooses between two of CUTLASS's APIs. It is on if `header` holds `text`."""

    name: str
    header: str
    text: str

    def is_on(self, root: Path) -> bool:
        return self.text in header_text(root, self.header)


_SCALE_LAYOUTS = Switch("SCALE_LAYOUTS", _BLOCK_MAINLOOP, "layout_SFA")
_NAMED_BLOCKWISE = Switch(
    "NAMED_BLOCKWISE", _SCHEDULES, "KernelTmaWarpSpecializedCooperativeFP8Blockwise"
)
# At first the TMA epilogue served only batches of one shape, and so could not serve groups.
_TMA_EPILOGUE = Switch(
    "TMA_EPILOGUE",
    "epilogue/collective/sm90_epilogue_array_tma_warpspecialized.hpp",
    "tensormaps_replace_global_tensor_properties",
)
# The INT4 kernels ask this in kernels.py, in code that their fingerprints hash.
_OWN_MIXED_SCHEDULES = Switch(
    "OWN_MIXED_SCHEDULES", "gemm/collective/builders/sm90_gmma_builder.inl", "CooperativeMixedInput"
)
SWITCHES = (_SCALE_LAYOUTS, _NAMED_BLOCKWISE, _TMA_EPILOGUE, _OWN_MIXED_SCHEDULES)


def ask_for_splits(root: Path) -> dict[str, object]:
    if "DecompositionMode" not in header_text(root, _STREAM_K):
        raise Unsupported("this CUTLASS is too old: its scheduler cannot be told how to split K")
    return {}


def ask_for_broadcasts(root: Path) -> dict[str, object]:
    # Older ones load a row through pipeline stages, and cannot take the 0 that later ones demand.
    if 'Stages == 0, "Row broadcast' not in header_text(root, _VISITORS):
        raise Unsupported("this CUTLASS is too old: its epilogue has no unpipelined row broadcast")
    return {}


def ask_for_block_scales(root: Path) -> dict[str, object]:
    mainloop = header_text(root, _BLOCK_MAINLOOP)
    if "ScaleGranularityM" not in mainloop:
        raise Unsupported("this CUTLASS is too old: its FP8 GEMM has no scales for 1×128 blocks")
    if not _SCALE_LAYOUTS.is_on(root) and "compact_order(scaleA_shape" not in mainloop:
        raise Unsupported("this commit of CUTLASS takes block scales in a way that no release does")
    return {switch.name: switch.is_on(root) for switch in (_SCALE_LAYOUTS, _NAMED_BLOCKWISE)}


def ask_for_groups(root: Path) -> dict[str, object]:
    if "KernelPtrArrayTmaWarpSpecializedCooperative" not in header_text(root, _SCHEDULES):
        raise Unsupported("this CUTLASS is too old: it has no TMA GEMM over arrays of pointers")
    return {_TMA_EPILOGUE.name: _TMA_EPILOGUE.is_on(root)}
