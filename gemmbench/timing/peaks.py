"""The most arithmetic that a GPU can do."""

from gemmbench import formats
from gemmbench.model.spec import Spec
from gemmbench.stacks.machine import Gpu

# Dense FLOP a cycle on one multiprocessor, from NVIDIA's architecture papers.
_BY_MATH = {
    80: {
        "float64": 128,
        "float32": 128,
        "tf32": 1024,
        "bfloat16": 2048,
        "float16": 2048,
        "int8": 4096,
    },
    90: {
        "float64": 256,
        "float32": 256,
        "tf32": 2048,
        "bfloat16": 4096,
        "float16": 4096,
        "fp8": 8192,
        "int8": 8192,
    },
}
# The same in each architecture's fastest type, such as INT4 or FP4.
_FASTEST = {70: 1024, 75: 4096, 80: 8192, 86: 4096, 89: 4096, 90: 8192, 100: 32768, 120: 4096}
_FASTEST_UNKNOWN = 2**17  # far beyond them all, so that a newer GPU raises no false alarm


def flops_per_second(gpu: Gpu, spec: Spec) -> float | None:
    """In the kernel's precision, at the highest clock. None where that is not known."""
    per_cycle = _BY_MATH.get(gpu.arch, {}).get(formats.of(spec).math)
    return per_cycle and per_cycle * gpu.cycles_per_second


def fastest_flops_per_second(gpu: Gpu) -> float:
    """In any precision, since a right kernel may build a wide product from narrow ones."""
    return _FASTEST.get(gpu.arch, _FASTEST_UNKNOWN) * gpu.cycles_per_second
