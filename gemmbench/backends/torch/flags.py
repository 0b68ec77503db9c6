"""torch's global precision switches, set for one call and then put back."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

Setting = tuple[Any, str, Any]


@functools.cache
def precision_settings(*, tf32: bool) -> list[Setting]:
    """Everything that decides a matmul's precision, with nothing left to its default."""
    import torch

    backends: Any = torch.backends
    matmul = backends.cuda.matmul
    settings: list[Setting] = [
        (matmul, "allow_bf16_reduced_precision_reduction", False),
        (matmul, "allow_fp16_reduced_precision_reduction", False),
    ]
    if hasattr(matmul, "allow_fp16_accumulation"):
        settings.append((matmul, "allow_fp16_accumulation", False))
    # Once the newer switch exists, reading the older one can raise.
    if hasattr(backends, "fp32_precision"):
        mode = "tf32" if tf32 else "ieee"
        settings += [(owner, "fp32_precision", mode) for owner in (matmul, backends.cudnn.conv)]
        onednn = (backends.mkldnn.matmul, backends.mkldnn.conv)
        return settings + [(owner, "fp32_precision", "ieee") for owner in onednn]
    return settings + [(owner, "allow_tf32", tf32) for owner in (matmul, backends.cudnn)]


@contextlib.contextmanager
def applied(settings: list[Setting]) -> Iterator[None]:
    before = [(owner, name, getattr(owner, name)) for owner, name, _ in settings]
    try:
        for owner, name, value in settings:
            setattr(owner, name, value)
        yield
    finally:
        for owner, name, value in before:
            setattr(owner, name, value)
