"""Compiles the Triton kernels through their own launchers, with no GPU.

`python -m tests.backends.triton_compiles [ARCH...]` tries every kernel and tile on whichever Triton
is first on the path, which is how to try them on a release that the GPU host lacks.
"""

import contextlib
import sys
from types import SimpleNamespace
from unittest import mock

import torch
import triton
from triton.backends.compiler import GPUTarget

from gemmbench.backends import registry, tiles
from gemmbench.backends.triton import kernels
from gemmbench.judge.staging import place, tensors_of
from gemmbench.model.layout import declared_layouts
from gemmbench.model.problem import Problem
from gemmbench.stacks.builds import Target
from gemmbench.support.errors import Unsupported

# The most that one block can have.
SHARED_BYTES = {80: 163 * 1024, 86: 99 * 1024, 89: 99 * 1024, 90: 227 * 1024, 100: 227 * 1024, 120: 99 * 1024}
SHAPES = {"decode": (16, 8192), "small": (128, 2048), "large": (4096, 4096)}


@contextlib.contextmanager
def _compiling_for(arch):
    """Yields a list, to which each launch adds its compiled kernel in place of running it."""
    compiled, run = [], triton.JITFunction.run

    def compile_only(function, *arguments, **keywords):
        compiled.append(run(function, *arguments, **keywords | {"warmup": True}))

    driver = SimpleNamespace(
        get_current_device=lambda: arch,  # Triton keeps its kernels by device
        get_current_stream=lambda device: 0,
        get_current_target=lambda: GPUTarget("cuda", arch, 32),
    )
    gpu = SimpleNamespace(multi_processor_count=132)
    kernels._require.cache_clear()
    with (
        mock.patch.object(type(triton.runtime.driver), "active", driver, create=True),
        mock.patch.dict(vars(triton.runtime.driver), active=driver),
        mock.patch.object(triton.JITFunction, "run", compile_only),
        mock.patch.object(torch.cuda, "get_device_properties", lambda device: gpu),
        mock.patch.object(kernels, "current_target", lambda: Target(arch, None)),
    ):
        yield compiled


def compiled(name, arch=90, shape_class="large"):
    kernel = registry.builtin()[name]
    spec, tile = kernel.spec, tiles.choose(name, arch, *SHAPES[shape_class])
    problem = spec.problem_for(Problem.parse("256x256x256"))
    operands = kernel.operation.random(problem, "cpu", 0)
    staged = tensors_of(place(operands, declared_layouts(spec), None))
    out = torch.empty(kernel.operation.sizes(problem.shape)[2], dtype=kernel.operation.output.dtype)
    with _compiling_for(arch) as launched, tiles.trying(tile):
        kernel.run(kernel.prepared(staged), out)
    (only,) = launched
    return only


def _outcome(name, arch, shape_class):
    try:
        shared = compiled(name, arch, shape_class).metadata.shared
    except Unsupported as reason:
        return f"skipped: {reason}"
    except Exception as error:
        return f"FAILS: {type(error).__name__}: {str(error).strip()[-300:]}"
    return f"{'FAILS: ' * (shared > SHARED_BYTES[arch])}{shared} bytes of shared memory"


if __name__ == "__main__":
    failed = False
    for arch in map(int, sys.argv[1:] or ["90"]):
        for name in (kernel.spec.name for kernel in kernels.KERNELS):
            by_tile = {str(tiles.choose(name, arch, *size)): c for c, size in SHAPES.items()}
            for shape_class in by_tile.values():
                outcome = _outcome(name, arch, shape_class)
                print(f"triton {triton.__version__} sm{arch} {name} {shape_class}: {outcome}")
                failed |= outcome.startswith("FAILS")
    sys.exit(failed)
