"""numpy's matmul, on operands that BLAS takes as they are and on ones that it cannot."""

from typing import Any

from gemmbench.backends.backend import Backend, BuiltIn, Reproducer
from gemmbench.kernels.kernel import kernel

_REPRODUCER = """import numpy


def bind(a, b, out):
    a, b, result = a.numpy(), b.numpy(), out.numpy()
    return lambda: torch.from_numpy(numpy.matmul(a, b, out=result))
"""


def as_arrays(a: Any, b: Any) -> tuple[Any, Any]:
    return a.numpy(), b.numpy()


def matmul(a: Any, b: Any, *, out: Any) -> None:
    import numpy

    numpy.matmul(a, b, out=out.numpy())


def _numpy(name: str, a_layout: str) -> BuiltIn:
    made = kernel(name=name, uses="numpy", devices="cpu", prepare=as_arrays)(matmul)
    return BuiltIn.of(
        made.declaring(a_layout=a_layout), reproducer=lambda tile, build: Reproducer(_REPRODUCER)
    )


KERNELS = [
    _numpy("numpy-contiguous", "row"),
    _numpy("numpy-strided", "strided"),  # A is every second column of a wider array
]
BACKEND = Backend(KERNELS, place=2)
