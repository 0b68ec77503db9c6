"""`gemmbench doctor`: what this machine can run, and how to get the rest."""

import importlib.util
import os
import platform
import shutil

from gemmbench.model.readiness import Part, Readiness
from gemmbench.stacks.builds import nvcc_version
from gemmbench.stacks.cache import cache_dir
from gemmbench.stacks.cutlass import cutlass_root, cutlass_version
from gemmbench.stacks.machine import cpu_name, find_gpu
from gemmbench.stacks.stack import (
    PRECISION_VARIABLES,
    Stack,
    installed_version,
    why_torch_will_not_do,
)
from gemmbench.support.errors import BrokenStack
from gemmbench.worker.client import Options, Worker

_OLDEST_ARCH, _HOPPER = 80, 90

# Each thing that can be run, and the parts that it needs.
_ON_A_GPU = ("torch", "GPU", "torch for CUDA")
_ABILITIES = {
    "torch, numpy and your own kernels on the CPU": ("torch",),
    "torch and your own kernels on the GPU": _ON_A_GPU,
    "Triton kernels": (*_ON_A_GPU, "Triton", "C compiler"),
    "CUTLASS kernels, on named releases": (*_ON_A_GPU, "nvcc", "C++ compiler", "cache"),
    "CUTLASS kernels, as installed": (*_ON_A_GPU, "nvcc", "C++ compiler", "cache", "CUTLASS"),
    "other releases": ("cache",),
    "commits of a repository": ("git", "cache"),
    "models by name": ("huggingface_hub",),
}


def doctor() -> Readiness:
    parts, gpu = [*_hardware(), *_torch(), *_tools()], find_gpu()
    present = {part.name for part in parts if part.found}
    return Readiness(
        parts=parts,
        missing={
            work: [name for name in needs if name not in present]
            for work, needs in _ABILITIES.items()
        },
        can_measure="torch" in present,
        skipped_arch=_HOPPER if gpu and gpu.arch != _HOPPER else None,
        variables={name: does for name, does in PRECISION_VARIABLES.items() if name in os.environ},
    )


def _hardware() -> list[Part]:
    gpu, hidden = find_gpu(), os.environ.get("CUDA_VISIBLE_DEVICES")
    found = f"{gpu.name}, sm{gpu.arch}, {gpu.memory / 2**30:.0f} GiB" if gpu else None
    if gpu:
        old = f". The built-in kernels need sm{_OLDEST_ARCH}" if gpu.arch < _OLDEST_ARCH else ""
        found = f"{found}, driver {gpu.driver}{old}"
    hint = "see nvidia-smi" if hidden is None else f"CUDA_VISIBLE_DEVICES is {hidden!r}"
    return [
        Part("Python", platform.python_version()),
        Part("CPU", cpu_name()),
        Part("GPU", found, f"NVIDIA's driver shows none; {hint}"),
    ]


def _torch() -> list[Part]:
    """Asked of a real worker, since a torch can be installed and still not load."""
    remedy = "install a build for this driver's CUDA, from pytorch.org"
    if reason := why_torch_will_not_do():
        return [Part("torch", None, reason), Part("torch for CUDA", None, remedy)]
    if find_gpu():
        try:
            versions = _loaded("cuda")
            return [Part("torch", versions["torch"]), Part("torch for CUDA", versions["cuda"])]
        except BrokenStack as error:
            remedy = f"{error}; {remedy}"
    else:
        remedy = "it needs a GPU, and a CUDA build of torch"
    try:
        torch = Part("torch", _loaded("cpu")["torch"])
    except BrokenStack as error:
        torch = Part("torch", None, f"{error}; install torch and numpy again")
    return [torch, Part("torch for CUDA", None, remedy)]


def _loaded(device: str) -> dict[str, str]:
    with Worker(Stack(), Options(device)) as worker:
        return worker.introduction.versions


def _tools() -> list[Part]:
    root, cache = cutlass_root(), cache_dir()
    nearest = next(folder for folder in (cache, *cache.absolute().parents) if folder.exists())
    writable = nearest.is_dir() and os.access(nearest, os.W_OK)
    c_compilers = map(shutil.which, (os.environ.get("CC", "gcc"), "clang"))
    return [
        Part(
            "Triton", _version("triton"), "a CUDA build of torch brings it, or pip install triton"
        ),
        Part("CUTLASS", cutlass_version(root) if root else None, "pip install nvidia-cutlass"),
        Part("nvcc", nvcc_version(), "install the CUDA Toolkit, or set CUDA_HOME to it"),
        Part("C compiler", next(filter(None, c_compilers), None), "install gcc"),
        Part("C++ compiler", shutil.which("g++"), "install g++"),
        Part("git", shutil.which("git"), "install git"),
        Part("huggingface_hub", _version("huggingface_hub"), "pip install huggingface_hub"),
        Part(
            "cache",
            str(cache) if writable else None,
            f"{cache} is not writable; set GEMMBENCH_CACHE",
        ),
    ]


def _version(module: str) -> str | None:
    """torch's nightly builds install Triton under another name."""
    return (installed_version(module) or "installed") if importlib.util.find_spec(module) else None
