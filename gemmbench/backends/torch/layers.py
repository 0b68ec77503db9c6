"""torch's products for a model's layers: with a bias or GELU, batched, grouped and accumulated."""

from typing import Any

from gemmbench.backends.cuda.library import current_target
from gemmbench.backends.torch.flags import applied, precision_settings
from gemmbench.support.errors import Unsupported

_GROUPED = "aten::_grouped_mm"
# On other GPUs, torch reads the offsets on the host and multiplies each group in turn.
_GROUPING_GENERATIONS = (9, 10)
_MOST_GROUPS = 1023


def with_bias(a: Any, b: Any, bias: Any, *, out: Any) -> None:
    import torch

    with applied(precision_settings(tf32=False)):
        torch.addmm(bias, a, b, out=out)


def with_bias_and_gelu(a: Any, b: Any, bias: Any, *, out: Any) -> None:
    """On a GPU it is the tanh form, in cuBLAS's epilogue. On a CPU it is erf, in a second pass."""
    import torch

    with applied(precision_settings(tf32=False)):
        torch._addmm_activation(bias, a, b, use_gelu=True, out=out)


def batched(a: Any, b: Any, *, out: Any) -> None:
    import torch

    with applied(precision_settings(tf32=False)):
        torch.bmm(a, b, out=out)


def grouped(a: Any, b: Any, offsets: Any) -> Any:
    import torch

    if not hasattr(torch, "_grouped_mm"):
        raise Unsupported("this torch is too old: it has no _grouped_mm")
    if not (a.is_cuda or torch._C._dispatch_has_computed_kernel_for_dispatch_key(_GROUPED, "CPU")):
        raise Unsupported("this torch is too old: its _grouped_mm needs a GPU")
    if a.is_cuda and current_target().arch // 10 not in _GROUPING_GENERATIONS:
        raise Unsupported(f"torch has no grouped kernel for sm{current_target().arch}")
    if a.is_cuda and len(b) > _MOST_GROUPS:
        raise Unsupported(f"_grouped_mm takes at most {_MOST_GROUPS} groups")
    with applied(precision_settings(tf32=False)):
        return torch._grouped_mm(a, b, offs=offsets)


def added_to_float32(a: Any, b: Any, *, out: Any) -> None:
    import torch

    if "dtype_out" not in torch.ops.aten.addmm.overloads():
        raise Unsupported("this torch is too old: addmm has no out_dtype")
    with applied(precision_settings(tf32=False)):
        torch.addmm(out, a, b, out_dtype=torch.float32, out=out)
