"""What a worker finds around it that could explain a difference between two stacks."""

import contextlib
import importlib.metadata
import operator
import re
from typing import Any

import torch

_FLAGS = (
    "backends.cuda.matmul.allow_tf32",
    "backends.cuda.matmul.allow_fp16_reduced_precision_reduction",
    "backends.cuda.matmul.allow_bf16_reduced_precision_reduction",
    "backends.cudnn.allow_tf32",
)
_VENDOR_LIBRARIES = {
    "triton": ("pytorch-triton", "triton"),
    "cublas": ("nvidia-cublas", "nvidia-cublas-cu12"),
    "cudnn": ("nvidia-cudnn-cu13", "nvidia-cudnn-cu12"),
}


def torch_settings() -> dict[str, Any]:
    details = {}
    for flag in _FLAGS:
        # torch raises where the old and new switches were mixed.
        with contextlib.suppress(AttributeError, RuntimeError):
            details[f"torch.{flag}"] = str(operator.attrgetter(flag)(torch))
    for library, packages in _VENDOR_LIBRARIES.items():
        for package in packages:
            with contextlib.suppress(importlib.metadata.PackageNotFoundError):
                details[library] = importlib.metadata.version(package)
    requirements = ""
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        requirements = "\n".join(importlib.metadata.requires("torch") or ())
    pin = re.search(r"^(?:pytorch-)?triton ?\(?([=~]=[\w.]+)", requirements, re.MULTILINE)
    return {"details": details, "triton_pin": pin and pin[1]}
