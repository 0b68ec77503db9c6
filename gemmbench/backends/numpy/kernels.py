"""numpy's matmul, on operands that BLAS takes as they are and on ones that it cannot."""

from typing import Any

from gemmbench.kernels.kernel import kernel


def as_arrays(a: Any, b: Any) -> tuple[Any, Any]:
    return a.numpy(), b.numpy()


def matmul(a: Any, b: Any, *, out: Any) -> None:
    import numpy

    numpy.matmul(a, b, out=out.numpy())


_NUMPY: dict[str, Any] = {"uses": "numpy", "devices": "cpu", "prepare": as_arrays}

KERNELS = [
    kernel(name="numpy-contiguous", **_NUMPY)(matmul),
    # A is every second column of a wider array.
    kernel(name="numpy-strided", **_NUMPY)(matmul).declaring(a_layout="strided"),
]
