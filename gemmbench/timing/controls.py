"""The control: a kernel that the line does not change, timed in turn with each case."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from gemmbench import formats
from gemmbench.backends import cuda
from gemmbench.backends.cuda.library import launcher
from gemmbench.backends.numpy import kernels as numpy_kernels
from gemmbench.backends.torch.kernels import matmul, scaled_mm
from gemmbench.kernels.kernel import Function, Kernel
from gemmbench.model.measurement import Tile
from gemmbench.model.spec import Spec
from gemmbench.stacks.builds import Build, Target
from gemmbench.support.errors import Unsupported

_SCALED_MM_ALIGN = (1, 16, 16)


def build_plain_cuda(target: Target, tile: Tile) -> Build:
    if target.arch < 80:
        raise Unsupported("needs sm80 or later")
    return Build(Path(cuda.__file__).parent / "control.cu", Target(target.arch, None))


_PLAIN_CUDA = launcher("plain-cuda", build_plain_cuda)


def _plain_mm(a: Any, b: Any, *, out: Any) -> None:
    """Sets no switch: without a graph, that would be timed too."""
    import torch

    torch.mm(a, b, out=out)


def controls_for(spec: Spec, device: str, *, torch_varies: bool) -> Iterator[Kernel]:
    """cuBLAS in the kernel's precision and layout, unless cuBLAS is what is under test."""
    if device == "cpu" and torch_varies:
        control = _dense("numpy-float32", numpy_kernels.matmul, "float32", spec.b_layout)
        yield replace(control, prepare=numpy_kernels.as_arrays)
    elif device == "cpu":
        yield _dense("torch-float32", _plain_mm, "float32", spec.b_layout)
    elif torch_varies:
        yield _dense("plain-cuda-bfloat16", _PLAIN_CUDA, "bfloat16", "column")
    else:
        for name, dtype, tf32, scaled, fast in formats.of(spec).controls:
            if scaled:  # for each tensor: row scales take some releases of torch away from cuBLAS
                control = _dense(name, scaled_mm(fast=fast), dtype, "column")
                yield control.declaring(align=_SCALED_MM_ALIGN)
            else:
                yield _dense(name, matmul(tf32=tf32), dtype, spec.b_layout)


def _dense(name: str, run: Function, dtype: str, b_layout: str) -> Kernel:
    output = formats.declare(dtype, {}).output.name
    return Kernel(Spec(name, dtype, output, precision=dtype, b_layout=b_layout), run)
