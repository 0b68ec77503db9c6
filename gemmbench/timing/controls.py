"""The control: a kernel that the line does not change, timed in turn with each case."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from gemmbench import formats
from gemmbench.backends import cuda
from gemmbench.backends.cuda.library import launcher
from gemmbench.backends.numpy import kernels as numpy_kernels
from gemmbench.backends.torch.flags import applied, precision_settings
from gemmbench.backends.torch.kernels import KERNELS
from gemmbench.formats.base.format import Control
from gemmbench.kernels.kernel import Function, Kernel, kernel
from gemmbench.model.measurement import Tile
from gemmbench.model.spec import Spec
from gemmbench.stacks.builds import Build, Target
from gemmbench.support.errors import Unsupported

_TORCH = {built_in.spec.name: built_in for built_in in KERNELS}
_OPERATIONS = {"batch": "batched", "groups": "grouped"}


def build_plain_cuda(target: Target, tile: Tile) -> Build:
    if target.arch < 80:
        raise Unsupported("needs sm80 or later")
    return Build(Path(cuda.__file__).parent / "control.cu", Target(target.arch, None))


_PLAIN_CUDA = launcher("plain-cuda", build_plain_cuda)


def controls_for(spec: Spec, device: str, *, torch_varies: bool) -> Iterator[Kernel]:
    """Nearest first: torch's way to do the kernel's work, unless torch is what is under test."""
    if torch_varies:
        yield _without_torch(spec, device)
    elif device == "cpu":
        # These set no switch: without a graph, that would be timed too.
        yield from _dense(spec, "torch-float32", "float32")
    else:
        for control in formats.of(spec).controls:
            yield from _on_a_gpu(spec, control)


def _without_torch(spec: Spec, device: str) -> Kernel:
    """Batches or groups become one product of all their rows, which has the same FLOPs."""
    name, run, prepare = "plain-cuda-bfloat16", _PLAIN_CUDA, None
    declared: dict[str, Any] = {"dtype": "bfloat16", "b_layout": "column"}
    if device == "cpu":
        name, run, prepare = "numpy-float32", numpy_kernels.matmul, numpy_kernels.as_arrays
        declared = {"dtype": "float32", "b_layout": _layouts(spec)["b_layout"]}
    if not spec.leading_axis:
        return kernel(name=name, prepare=prepare, **declared)(run)

    def all_rows(a: Any, b: Any, *offsets: Any) -> tuple[Any, Any]:
        matrices = a.flatten(end_dim=-2), b[0]
        return prepare(*matrices) if prepare else matrices

    def as_one(a: Any, b: Any, *, out: Any) -> None:
        run(a, b, out=out.flatten(end_dim=-2))

    op = _OPERATIONS[spec.leading_axis]
    return kernel(name=name, op=op, prepare=all_rows, **declared)(as_one)


def _on_a_gpu(spec: Spec, control: Control) -> Iterator[Kernel]:
    if spec.leading_axis == "groups" and control.dtype == "float8_e4m3fn":
        yield _scaled_groups(fast=dict(spec.options).get("fast_accumulation") is True)
    if control.kernel:
        if not spec.leading_axis:
            yield _TORCH[control.kernel].declaring(name=control.name)
        return
    if control.dtype == "bfloat16" and spec.leading_axis == "groups":
        yield _TORCH["torch-grouped"].declaring(name="torch-grouped-bfloat16", **_layouts(spec))
    has_float32_total = spec.out_dtype == "float32" and dict(spec.options).get("accumulate")
    if has_float32_total and formats.number(control.dtype).size < 4 and not spec.leading_axis:
        yield _TORCH["torch-weight-gradient"].declaring(
            name=f"{control.name}-accumulate-float32",
            dtype=control.dtype,
            precision=control.dtype,
            **_layouts(spec),
        )
    for dense in _dense(spec, control.name, control.dtype):
        yield replace(dense, function=_with_switches(dense.function, tf32=control.tf32))


def _dense(spec: Spec, name: str, dtype: str) -> Iterator[Kernel]:
    """With the epilogue where torch can fuse it, which it cannot over batches or groups."""
    declare, options = partial(kernel, dtype, **_layouts(spec)), dict(spec.options)
    if spec.leading_axis == "batch":
        yield declare(name=f"{name}-batched", op="batched")(_bmm)
    elif spec.leading_axis == "groups":
        yield declare(name=f"{name}-each-group", op="grouped", prepare=_by_group)(_each_group)
    elif options.get("accumulate"):
        yield declare(name=f"{name}-accumulate", accumulate=True)(_accumulate)
    elif activation := options.get("activation"):
        nearest = "relu" if activation == "relu" else "gelu"
        run = partial(_addmm_activation, use_gelu=nearest == "gelu")
        yield declare(name=f"{name}-bias-{nearest}", bias=True)(run)
    elif options.get("bias"):
        yield declare(name=f"{name}-bias", bias=True)(_addmm)
    else:
        yield declare(name=name)(_mm)


def _layouts(spec: Spec) -> dict[str, Any]:
    own = {"a_layout": spec.a_layout, "b_layout": spec.b_layout}
    return {key: "column" if "column" in layout else "row" for key, layout in own.items()}


def _with_switches(function: Function, *, tf32: bool) -> Function:
    def run(*operands: Any, out: Any) -> None:
        with applied(precision_settings(tf32=tf32)):
            function(*operands, out=out)

    return run


def _scaled_groups(*, fast: bool) -> Kernel:
    def run(a: Any, b: Any, scale_a: Any, scale_b: Any, offsets: Any) -> Any:
        import torch

        if not hasattr(torch, "_scaled_grouped_mm") or torch.cuda.get_device_capability()[0] != 9:
            raise Unsupported("this torch has no grouped FP8 for this GPU")
        return torch._scaled_grouped_mm(
            a, b, scale_a[:, 0], scale_b[:, 0], offsets, None, None, torch.bfloat16, fast
        )

    return kernel(
        "float8_e4m3fn",
        name=f"torch-grouped-fp8{'-fast' * fast}",
        op="grouped",
        scaling="row",
        b_layout="column",
        align=(1, 16, 16),
    )(run)


def _mm(a: Any, b: Any, *, out: Any) -> None:
    import torch

    torch.mm(a, b, out=out)


def _addmm(a: Any, b: Any, bias: Any, *, out: Any) -> None:
    import torch

    torch.addmm(bias, a, b, out=out)


def _addmm_activation(a: Any, b: Any, bias: Any, *, out: Any, use_gelu: bool) -> None:
    import torch

    torch._addmm_activation(bias, a, b, use_gelu=use_gelu, out=out)


def _accumulate(a: Any, b: Any, *, out: Any) -> None:
    out.addmm_(a, b)


def _bmm(a: Any, b: Any, *, out: Any) -> None:
    import torch

    torch.bmm(a, b, out=out)


def _by_group(a: Any, b: Any, offsets: Any) -> tuple[Any, Any, list[tuple[int, int]]]:
    """The offsets are read here, since a graph cannot wait for the host."""
    return a, b, list(itertools.pairwise([0, *offsets.tolist()]))


def _each_group(a: Any, b: Any, bounds: list[tuple[int, int]], *, out: Any) -> None:
    for group, (start, end) in enumerate(bounds):
        if end > start:
            _mm(a[start:end], b[group], out=out[start:end])
