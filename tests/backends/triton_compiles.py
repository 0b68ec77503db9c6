"""Compiles the Triton kernels through their own launchers, with no GPU.

`python -m tests.backends.triton_compiles [ARCH...]` takes every kernel and tile through the whole
compiler of whichever Triton is first on the path, which is how to try them on a release that the
GPU host lacks. With `--candidates`, it takes the tiles that a rule may be given.
"""

import contextlib
import sys
from types import SimpleNamespace
from unittest import mock

import torch
import triton
from triton._C.libtriton import ir, nvidia, passes
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia import compiler

from gemmbench.backends import registry, tiles
from gemmbench.backends.backend import ANY_SHAPE
from gemmbench.backends.triton import kernels
from gemmbench.judge.staging import place, tensors_of
from gemmbench.model.layout import declared_layouts
from gemmbench.model.problem import Problem
from gemmbench.stacks.builds import Target
from gemmbench.support.errors import Unsupported

# The most that one block can have.
_SHARED_KIB = {80: 163, 86: 99, 89: 99, 90: 227, 100: 227, 120: 99}
SHARED_BYTES = {arch: size * 1024 for arch, size in _SHARED_KIB.items()}
NAMES = [kernel.spec.name for kernel in kernels.KERNELS]


@contextlib.contextmanager
def on_gpu(arch):
    gpu = SimpleNamespace(multi_processor_count=132, major=arch // 10)
    kernels._require.cache_clear()
    with (
        mock.patch.object(torch.cuda, "get_device_properties", lambda device: gpu),
        mock.patch.object(kernels, "current_target", lambda: Target(arch, None)),
    ):
        yield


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
    with (
        mock.patch.object(type(triton.runtime.driver), "active", driver, create=True),
        mock.patch.dict(vars(triton.runtime.driver), active=driver),
        mock.patch.object(triton.JITFunction, "run", compile_only),
        on_gpu(arch),
    ):
        yield compiled


def compiled(name, arch=90, tile=None):
    """The first kernel that it launches. By default, with the tile for large shapes."""
    kernel = registry.builtin()[name]
    spec, tile = kernel.spec, tile or tiles.choose(name, arch, 4096, 4096)
    problem = spec.problem_for(Problem.parse("256x256x256"))
    operands = kernel.operation.random(problem, "cpu", 0)
    staged = tensors_of(place(operands, declared_layouts(spec), None))
    out = torch.empty(kernel.operation.sizes(problem.shape)[2], dtype=kernel.operation.output.dtype)
    with _compiling_for(arch) as launched, tiles.trying(tile):
        kernel.run(kernel.prepared(staged), out)
    return launched[0]


class _Allocated(Exception):
    pass


def shared_bytes(name, arch, tile):
    """Stops the compiler once it has laid out shared memory, a fifth of the way through."""

    def allocate(backend, module, metadata, options, capability):
        manager = ir.pass_manager(module.context)
        passes.ttgpuir.add_combine_tensor_select_and_if(manager)
        passes.convert.add_scf_to_cf(manager)
        ptx = compiler.get_ptx_version_from_options(options, capability)
        nvidia.passes.ttgpuir.add_allocate_shared_memory_nv(manager, capability, ptx)
        manager.run(module, "allocate")
        raise _Allocated(module.get_int_attr("ttg.shared"))

    try:
        with mock.patch.object(compiler.CUDABackend, "make_llir", allocate):
            return compiled(name, arch, tile).metadata.shared  # from Triton's cache
    except _Allocated as allocated:
        return allocated.args[0]


def _outcome(name, arch, tile):
    try:
        shared = compiled(name, arch, tile).metadata.shared
    except Unsupported as reason:
        return f"skipped: {reason}"
    except Exception as error:
        return f"FAILS: {type(error).__name__}: {str(error).strip()[-300:]}"
    return f"{'FAILS: ' * (shared > SHARED_BYTES[arch])}{shared} bytes of shared memory"


if __name__ == "__main__":
    failed, wants_candidates = False, "--candidates" in sys.argv
    for arch in [int(word) for word in sys.argv[1:] if word.isdigit()] or [90]:
        for name in NAMES:
            candidates = registry.candidates(name, ANY_SHAPE)
            for tile in candidates if wants_candidates else tiles.every(name, arch):
                outcome = _outcome(name, arch, tile)
                print(f"triton {triton.__version__} sm{arch} {name} {[*tile.values()]}: {outcome}")
                failed |= outcome.startswith("FAILS")
    sys.exit(failed)
