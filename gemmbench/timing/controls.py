"""The control: a kernel that the line does not change, timed in turn with each case."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from gemmbench.backends import cuda
from gemmbench.backends.cuda.library import launcher
from gemmbench.backends.numpy import kernels as numpy_kernels
from gemmbench.backends.torch.kernels import matmul, scaled_mm
from gemmbench.formats.numbers import FP8
from gemmbench.kernels.kernel import Kernel
from gemmbench.model.measurement import Tile
from gemmbench.model.problem import Shape
from gemmbench.model.spec import Spec
from gemmbench.stacks.builds import Build, Target
from gemmbench.support.errors import Unsupported


def build_plain_cuda(target: Target, tile: Tile) -> Build:
    if target.arch < 80:
        raise Unsupported("needs sm80 or later")
    return Build(Path(cuda.__file__).parent / "control.cu", Target(target.arch, None))


_PLAIN_CUDA = launcher("plain-cuda", build_plain_cuda)


def _plain_mm(a: Any, b: Any, *, out: Any) -> None:
    """Sets no switch: without a graph, that would be timed too."""
    import torch

    torch.mm(a, b, out=out)


def control_for(spec: Spec, shape: Shape, device: str, *, torch_varies: bool) -> Kernel:
    """cuBLAS in the kernel's precision and layout, unless cuBLAS is what is under test."""

    def dense(name: str, run: Callable[..., Any], dtype: str, **declared: Any) -> Kernel:
        declared = {"precision": dtype, "b_layout": spec.b_layout, **declared}
        return Kernel(Spec(name, dtype, dtype.replace(FP8, "bfloat16"), **declared), run)

    if device == "cpu" and torch_varies:
        control = dense("numpy-float32", numpy_kernels.matmul, "float32")
        return replace(control, prepare=numpy_kernels.as_arrays)
    if device == "cpu":
        return dense("torch-float32", _plain_mm, "float32")
    if torch_varies:
        return dense("plain-cuda-bfloat16", _PLAIN_CUDA, "bfloat16", b_layout="column")
    if spec.dtype == FP8 and shape.n % 16 == shape.k % 16 == 0:
        # Scales for each row would take torch to a CUTLASS kernel of its own on some releases.
        fast = spec.fast_accumulation
        name = f"cublas-fp8{'-fast' * fast}"
        return dense(name, scaled_mm(fast=fast), FP8, scaling="tensor", b_layout="column")
    dtype = spec.dtype.replace(FP8, "bfloat16")
    tf32 = dtype == "float32" and spec.precision not in ("float32", "tf32x3")
    return dense(f"cublas-{'tf32' if tf32 else dtype}", matmul(tf32=tf32), dtype)
