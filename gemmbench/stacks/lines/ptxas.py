"""The releases of NVIDIA's assembler, in place of the one that Triton brings."""

import contextlib
import importlib
import os
import re
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gemmbench.stacks.cache import cache_dir
from gemmbench.stacks.inherited import ASSEMBLERS
from gemmbench.stacks.lines.line import CallTrace, Found, Line
from gemmbench.stacks.machine import find_gpu
from gemmbench.support.errors import Unsupported, UsageError

_VERSION = r"release \d+\.\d+, V(\d+\.\d+\.\d+)"  # as --version prints it, and a cubin notes it
# How Triton and ptxas say that one is too old for the other. Any other error is a fault.
_MISMATCH = re.compile(
    r".*(Triton only supports? CUDA|requires PTX ISA|Unsupported \.version|"
    r"does not support \.target|is not defined for option|Unknown option).*"
)
_ARCH_WITHOUT_A_GPU = 90


class _Ptxas(Line):
    def variables(self, home: Path) -> dict[str, str]:
        if (binary := _binary_in(home)) is None:
            return {}
        # Inductor's own cache does not know which assembler made what it holds.
        compiled = cache_dir("extensions", f"inductor-ptxas-{version_of(binary)}")
        return dict.fromkeys(ASSEMBLERS, str(binary)) | {"TORCHINDUCTOR_CACHE_DIR": str(compiled)}

    def sources_in(self, folder: Path) -> Path:
        if _binary_in(folder) is None:
            raise UsageError(f"{folder} holds no ptxas, or bin/ptxas.")
        return folder

    def activate(self, *, under_test: bool) -> None:
        if under_test:
            _skip_what_cannot_be_assembled()

    def found(self, device: str, *, under_test: bool) -> Found | None:
        """Triton is asked, since it goes back to its own in silence if ours does not run."""
        if not (under_test or device == "cuda") or not (version := _chosen_by_triton()):
            return None
        given = Path(os.environ.get(ASSEMBLERS[0], ""))
        ours = under_test and version_of(given) == version
        return Found(version, str(given) if ours else f"Triton's own copy, {version}")

    def touched_by(self, call: CallTrace) -> bool:
        """Not if each kernel's own code says that another assembler made it."""
        if not (call.ran("triton") or call.ran("torch._inductor")):
            return False
        makers = [re.search(_VERSION.encode(), cubin) for cubin in call.cubins]
        return not makers or any(m is None or m[1].decode() == _chosen_by_triton() for m in makers)


def _binary_in(folder: Path) -> Path | None:
    patterns = ("ptxas", "bin/ptxas", "nvidia/*/bin/ptxas")
    return next((path for one in patterns for path in folder.glob(one) if path.is_file()), None)


def version_of(binary: Path) -> str | None:
    with contextlib.suppress(OSError):
        banner = subprocess.run([binary, "--version"], capture_output=True, text=True).stdout
        return match[1] if (match := re.search(_VERSION, banner)) else None
    return None


def _backend() -> Any:
    return importlib.import_module("triton.backends").backends["nvidia"].compiler


def _chosen_by_triton() -> str | None:
    """From the key of its cache, which every release makes from the assembler that it will run."""
    gpu = find_gpu()
    with contextlib.suppress(Exception):  # a Triton that is absent or broken fails its own kernels
        target = importlib.import_module("triton.backends.compiler").GPUTarget
        key = _backend()(target("cuda", gpu.arch if gpu else _ARCH_WITHOUT_A_GPU, 32)).hash()
        return match[1] if (match := re.search(_VERSION, key)) else None
    return None


def _skip_what_cannot_be_assembled() -> None:
    """Triton has no hook round its stages in every release, so its backend's are wrapped."""
    backend = _backend()
    add_stages = backend.add_stages

    def skipping(stage: Callable[..., Any]) -> Callable[..., Any]:
        def run(*arguments: Any) -> Any:
            try:
                return stage(*arguments)
            except Exception as error:
                if not (said := _MISMATCH.search(str(error))):
                    raise
                triton = importlib.import_module("triton").__version__
                words = " ".join(said[0].rpartition("; ")[2].split())
                raise Unsupported(
                    f"Triton {triton} cannot use ptxas {_chosen_by_triton()}: {words}"
                ) from None

        return run

    def add_skipping_stages(self: Any, stages: dict[str, Any], *arguments: Any) -> None:
        add_stages(self, stages, *arguments)
        stages.update({name: skipping(stage) for name, stage in stages.items()})

    backend.add_stages = add_skipping_stages


LINE = _Ptxas(
    name="ptxas",
    place=6,
    package="nvidia-cuda-nvcc",
    cuda12_package="nvidia-cuda-nvcc-cu12",
    oldest="12.4.0",
    module=None,
    used_as_installed=False,
    lies_under=("triton",),
    skips_unused_cases=True,
)
