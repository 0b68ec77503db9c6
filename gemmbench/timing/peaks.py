"""The most arithmetic that a GPU can do."""

from gemmbench.model.spec import Spec
from gemmbench.stacks.machine import Gpu

# Dense FLOP a cycle on one multiprocessor, from NVIDIA's architecture papers.
_FLOP_PER_CYCLE = {
    80: {"float32": 128, "tf32": 1024, "bfloat16": 2048, "float16": 2048},
    90: {"float32": 256, "tf32": 2048, "bfloat16": 4096, "float16": 4096, "float8_e4m3fn": 8192},
}


def flops_per_second(gpu: Gpu, spec: Spec) -> float | None:
    """In the kernel's precision, at the highest clock. None where that is not known."""
    per_cycle = _FLOP_PER_CYCLE.get(gpu.arch, {}).get(spec.precision)
    return per_cycle and per_cycle * gpu.cycles_per_second
