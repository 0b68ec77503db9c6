"""A product, from the arguments of a call that has just run."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch

from gemmbench.model.product import FULL_ALIGNMENT, Flags, LeftOut, Product, Tensor, even_groups
from gemmbench.workloads import missed
from gemmbench.workloads.signatures import DEFAULTS

# A CPU's allocator promises this many bytes. Any more is chance, and differs from run to run.
_CPU_ALIGNMENT = 64
_HALF_TYPES = {"float16": "fp16", "bfloat16": "bf16"}


def named_arguments(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """In the schema's order, without those that have their defaults."""
    names = [argument.name for argument in op._schema.arguments]
    given = {**dict(zip(names, args, strict=False)), **kwargs}
    return {name: given[name] for name in names if given.get(name) is not None}


def described(op: Any, arguments: Mapping[str, Any], device: str) -> Product | LeftOut | None:
    """None if it multiplied nothing, as for an expert that got no tokens."""
    tensors, options = [], []
    for name, value in arguments.items():
        items = value if isinstance(value, list | tuple) else [value]
        if items and isinstance(items[0], torch.Tensor):
            if any(item.layout != torch.strided or item.is_nested for item in items):
                return LeftOut(op._schema.name, missed.NOT_DENSE, 1)
            tensors += [_tensor(name, item, device) for item in items]
        elif (option := (name, _plain(value))) not in DEFAULTS.items():
            options.append(option)
    operator = op._schema.name.removeprefix("aten::")
    product = Product(operator, tuple(tensors), tuple(options), op._overloadname, device=device)
    if 0 in product.a.sizes or 0 in product.b.sizes:
        return None
    groups = _group_sizes(arguments["offs"], product) if "offs" in arguments else ()
    if groups and not any(groups):
        return None
    return replace(product, group_sizes=groups, flags=_flags(product.a.dtype, device))


def _plain(value: Any) -> Any:
    if isinstance(value, torch.dtype):
        return str(value).removeprefix("torch.")
    return tuple(value) if isinstance(value, list) else value


def _tensor(name: str, tensor: torch.Tensor, device: str) -> Tensor:
    offset = int(tensor.storage_offset()) * tensor.element_size()
    alignment = math.gcd(offset if tensor.is_meta else tensor.data_ptr(), FULL_ALIGNMENT)
    if device == "cpu" and alignment >= _CPU_ALIGNMENT:
        alignment = FULL_ALIGNMENT
    return Tensor(name, _plain(tensor.dtype), tuple(tensor.shape), tensor.stride(), alignment)


def _group_sizes(offsets: torch.Tensor, product: Product) -> tuple[int, ...]:
    # While a CUDA graph is being made nothing runs, and reading a tensor would be an error.
    if offsets.is_meta or (offsets.is_cuda and torch.cuda.is_current_stream_capturing()):
        return even_groups(product.divided_size, len(offsets))
    return tuple(end - start for start, end in itertools.pairwise([0, *offsets.tolist()]))


def _flags(dtype: str, device: str) -> Flags:
    precision: Any = _fp32_precision(device) if dtype in ("float32", "complex64") else "ieee"
    if device != "cuda":
        return Flags(fp32_precision=precision, mkldnn=bool(torch.backends.mkldnn.enabled))
    cublaslt = torch._C._get_blas_preferred_backend() == torch._C._BlasBackend.Cublaslt
    flags = Flags(fp32_precision=precision, blas="cublaslt" if cublaslt else "default")
    if dtype not in _HALF_TYPES:
        return flags
    matmul = torch.backends.cuda.matmul
    switch = f"allow_{_HALF_TYPES[dtype]}_reduced_precision_reduction"
    return replace(
        flags,
        reduced_precision_reduction=getattr(matmul, switch),
        split_k=getattr(matmul, f"{switch}_split_k", True),
        fp16_accumulation=dtype == "float16" and getattr(matmul, "allow_fp16_accumulation", False),
    )


def _fp32_precision(device: str) -> str:
    backends: Any = torch.backends
    if hasattr(backends, "fp32_precision"):  # once this switch exists, the older ones can raise
        precision = (backends.cuda if device == "cuda" else backends.mkldnn).matmul.fp32_precision
        return "ieee" if precision == "none" else str(precision)
    if device == "cuda":
        return "tf32" if backends.cuda.matmul.allow_tf32 else "ieee"
    return "bf16" if torch.get_float32_matmul_precision() == "medium" else "ieee"
