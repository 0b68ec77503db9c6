"""What a worker finds around it: torch's switches, and the libraries under torch."""

import contextlib
import importlib.metadata
import operator
import os
import re
import sys

import torch

from gemmbench.backends.torch.flags import precision_settings

# Those that can explain a difference between two stacks.
_FLAGS = (
    "backends.cuda.matmul.allow_tf32",
    "backends.cuda.matmul.allow_fp16_reduced_precision_reduction",
    "backends.cuda.matmul.allow_bf16_reduced_precision_reduction",
    "backends.cudnn.allow_tf32",
)
# Flags, and functions that read one. A kernel that leaves any of them changed affects the next.
_SWITCHES = (
    *_FLAGS,
    *("backends.cudnn.enabled", "backends.cudnn.benchmark", "backends.cudnn.deterministic"),
    *("backends.mkldnn.enabled", "backends.cuda.preferred_blas_library"),
    *("get_float32_matmul_precision", "get_default_dtype", "get_num_threads"),
    *("is_grad_enabled", "is_inference_mode_enabled", "are_deterministic_algorithms_enabled"),
    *(
        "_C._is_any_autocast_enabled",
        "_C._len_torch_function_stack",
        "_C._len_torch_dispatch_stack",
    ),
)
_VARIABLES = re.compile("TF32|F32|FPMATH|COMPUTE_MODE|CUBLAS|TRITON_INTERPRET")
_VENDOR_LIBRARIES = {
    "triton": ("pytorch-triton", "triton"),
    "cublas": ("nvidia-cublas", "nvidia-cublas-cu12"),
    "cudnn": ("nvidia-cudnn-cu13", "nvidia-cudnn-cu12"),
}


def switches(device: str) -> list[object]:
    """Only for comparing with what it gave earlier."""
    least_normal = sys.float_info.min
    return [
        *map(_read, _SWITCHES),
        *(getattr(owner, name) for owner, name, _ in precision_settings(tf32=False)),
        least_normal / 2 == 0,  # the processor flushes subnormal numbers
        {name: value for name, value in os.environ.items() if _VARIABLES.search(name)},
        device == "cuda" and torch.cuda.current_stream(),
    ]


def details() -> dict[str, str]:
    found = {f"torch.{flag}": str(value) for flag in _FLAGS if (value := _read(flag)) is not None}
    for library, packages in _VENDOR_LIBRARIES.items():
        for package in packages:
            with contextlib.suppress(importlib.metadata.PackageNotFoundError):
                found[library] = importlib.metadata.version(package)
    return found


def triton_pin() -> str | None:
    requirements = ""
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        requirements = "\n".join(importlib.metadata.requires("torch") or ())
    pin = re.search(r"^(?:pytorch-)?triton ?\(?([=~]=[\w.]+)", requirements, re.MULTILINE)
    return pin[1] if pin else None


def _read(name: str) -> object:
    """None if this torch lacks it, or refuses because its old and new switches were mixed."""
    try:
        value = operator.attrgetter(name)(torch)
        return value() if callable(value) else value
    except (AttributeError, RuntimeError):
        return None
