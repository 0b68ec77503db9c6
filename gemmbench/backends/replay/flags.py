"""The switches that were in force for a product, as torch names them."""

from typing import Any

from gemmbench.backends.torch.flags import Setting
from gemmbench.model.product import Product
from gemmbench.support.errors import Unsupported

_MATMUL_PRECISIONS = {"ieee": "highest", "tf32": "high", "bf16": "medium"}


def switches(product: Product) -> dict[str, object]:
    """Those that can affect it, by their path under torch.backends."""
    flags, dtype, on_gpu = product.flags, product.a.dtype, product.device == "cuda"
    found: dict[str, object] = {} if on_gpu else {"mkldnn.enabled": flags.mkldnn}
    if dtype == "float32":
        found[f"{'cuda' if on_gpu else 'mkldnn'}.matmul.fp32_precision"] = flags.fp32_precision
    if on_gpu and dtype in ("bfloat16", "float16"):
        name = f"allow_{'bf16' if dtype == 'bfloat16' else 'fp16'}_reduced_precision_reduction"
        reduced = flags.reduced_precision_reduction
        found[f"cuda.matmul.{name}"] = reduced if flags.split_k else (reduced, False)
    if on_gpu and dtype == "float16" and flags.fp16_accumulation:
        found["cuda.matmul.allow_fp16_accumulation"] = True
    if on_gpu and flags.blas != "default":
        found["cuda.preferred_blas_library"] = flags.blas
    return found


def changes(product: Product) -> list[Setting]:
    """Only those that this process has otherwise, since setting one takes a CPU's time too."""
    import torch

    wanted: list[Setting] = []
    for path, value in switches(product).items():
        *owners, name = path.split(".")
        owner: Any = torch.backends
        if name == "preferred_blas_library":
            wanted.append((_Functions(), "blas", value))
        elif name == "fp32_precision" and not hasattr(owner, name):  # before torch 2.9
            wanted.append((_Functions(), "precision", _MATMUL_PRECISIONS[str(value)]))
        else:
            for step in owners:
                owner = getattr(owner, step)
            if not hasattr(owner, f"{name}_split_k" if isinstance(value, tuple) else name):
                raise Unsupported(f"this torch cannot set torch.backends.{path} to {value}")
            wanted.append((owner, name, value))
    # "none" is how the newer switch says that nobody has set it.
    return [s for s in wanted if (getattr(s[0], s[1]), s[2]) not in ((s[2],) * 2, ("none", "ieee"))]


def as_code(product: Product) -> str:
    """For a script, which every torch must be able to run."""
    lines = []
    for path, value in switches(product).items():
        if path.endswith("fp32_precision"):
            lines.append(f"torch.set_float32_matmul_precision({_MATMUL_PRECISIONS[str(value)]!r})")
        elif path.endswith("preferred_blas_library"):
            lines.append(f"torch.backends.{path}({value!r})")
        else:
            lines.append(f"torch.backends.{path} = {value!r}")
    return "\n".join(lines)


class _Functions:
    """The switches that torch has as functions, as attributes like the rest."""

    def __getattr__(self, name: str) -> object:
        import torch

        if name == "blas":
            return torch.backends.cuda.preferred_blas_library()
        return torch.get_float32_matmul_precision()

    def __setattr__(self, name: str, value: Any) -> None:
        import torch

        if name == "blas":
            torch.backends.cuda.preferred_blas_library(value)
        else:
            torch.set_float32_matmul_precision(value)
