"""torch's products of quantised operands: int8, FP8 with block scales, MX and NVFP4."""

from typing import Any

from gemmbench.backends.cuda.library import current_target
from gemmbench.support.errors import Unsupported

BLOCK_SCALED_ALIGN = (4, 16, 16)  # M too, since each column of A's scales must be aligned
_FEWEST_INT8_ROWS = 17
_BLOCK_SCALING_CUDA = (12, 9)  # whose cuBLAS brought block scales to Hopper
_BLACKWELL = 100


def int8(a: Any, b: Any, *, out: Any) -> None:
    import torch

    if a.is_cuda and len(a) < _FEWEST_INT8_ROWS:
        raise Unsupported(f"_int_mm needs M to be at least {_FEWEST_INT8_ROWS} on a GPU")
    torch._int_mm(a, b, out=out)


def _require_scaled_mm() -> None:
    import torch

    if not hasattr(torch.nn.functional, "scaled_mm"):
        raise Unsupported("this torch is too old: it has no torch.nn.functional.scaled_mm")


def lay_out_block_scales(a: Any, b: Any, scale_a: Any, scale_b: Any) -> tuple[Any, ...]:
    """Column-major, and B's with its rows padded to a multiple of 4, as cuBLAS reads them."""
    import torch

    _require_scaled_mm()
    if current_target().arch // 10 != 9:
        raise Unsupported(f"cuBLAS has these scales on sm90, and this is sm{current_target().arch}")
    if tuple(map(int, str(torch.version.cuda).split(".")[:2])) < _BLOCK_SCALING_CUDA:
        raise Unsupported(f"this torch's cuBLAS, of CUDA {torch.version.cuda}, has no block scales")
    padded = torch.nn.functional.pad(scale_b, (0, 0, 0, -len(scale_b) % 4))
    # Not by a transpose, which leaves any stride on a dimension of one.
    return a, b, *(s.new_empty_strided(s.shape, (1, len(s))).copy_(s) for s in (scale_a, padded))


def block_scaled(a: Any, b: Any, scale_a: Any, scale_b: Any) -> Any:
    from torch.nn.functional import ScalingType, scaled_mm

    return scaled_mm(
        a, b, scale_a, ScalingType.BlockWise1x128, scale_b, ScalingType.BlockWise128x128
    )


def swizzled(scales: Any) -> Any:
    """Blackwell reads scales in tiles of 128 rows by 4 columns, with rows 32 apart side by side."""
    import torch

    rows, columns = scales.shape
    padded = torch.nn.functional.pad(scales.view(torch.uint8), (0, -columns % 4, 0, -rows % 128))
    tiles = padded.reshape(-1, 4, 32, padded.shape[1] // 4, 4).permute(0, 3, 2, 1, 4)
    is_e8m0 = scales.dtype == torch.uint8
    return tiles.flatten().view(torch.float8_e8m0fnu if is_e8m0 else scales.dtype)


def _in_pairs(codes: Any) -> Any:
    """Two to a byte along each row, with the first in the low bits."""
    import torch

    return (codes[:, ::2] | codes[:, 1::2] << 4).contiguous().view(torch.float4_e2m1fn_x2)


def pack_microscaled(
    a: Any, b: Any, scale_a: Any, scale_b: Any, *tensor_scales: Any
) -> tuple[Any, ...]:
    import torch

    arch, is_fp4 = current_target().arch, a.dtype == torch.uint8
    if arch < _BLACKWELL:
        raise Unsupported(f"needs Blackwell, sm{_BLACKWELL} or later, and this is sm{arch}")
    if is_fp4 and not tensor_scales and arch // 10 != _BLACKWELL // 10:
        raise Unsupported(f"torch has MXFP4 on sm100 and sm103 only, and this is sm{arch}")
    _require_scaled_mm()
    if is_fp4:
        a, b = _in_pairs(a), _in_pairs(b.t()).t()
    return a, b, swizzled(scale_a), swizzled(scale_b.t()), *tensor_scales


def mx(a: Any, b: Any, scale_a: Any, scale_b: Any) -> Any:
    from torch.nn.functional import ScalingType, SwizzleType, scaled_mm

    recipe, swizzle = ScalingType.BlockWise1x32, SwizzleType.SWIZZLE_32_4_4
    return scaled_mm(a, b, scale_a, recipe, scale_b, recipe, swizzle, swizzle)


def nvfp4(a: Any, b: Any, scale_a: Any, scale_b: Any, of_a: Any, of_b: Any) -> Any:
    from torch.nn.functional import ScalingType, SwizzleType, scaled_mm

    recipes = [ScalingType.BlockWise1x16, ScalingType.TensorWise]
    swizzles = [SwizzleType.SWIZZLE_32_4_4, SwizzleType.NO_SWIZZLE]
    return scaled_mm(a, b, [scale_a, of_a], recipes, [scale_b, of_b], recipes, swizzles, swizzles)
