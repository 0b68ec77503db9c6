"""`gemmbench speed`: the tuned kernels beside cuBLAS, and beside what the hardware allows."""

from typing import NamedTuple

from gemmbench.formats.numbers import FP8
from gemmbench.model.measurement import Case, Measurement
from gemmbench.model.problem import parse_problems
from gemmbench.report import terminal, words
from gemmbench.stacks.machine import Gpu, find_gpu
from gemmbench.support.files import write_json
from gemmbench.support.progress import plain
from gemmbench.workflows.cases import matching
from gemmbench.workflows.check import result_row
from gemmbench.workflows.request import Request

# Long enough that the GPU settles at the clock that it can sustain.
_EFFORT = 5
# Dense FLOP a cycle on one multiprocessor, from NVIDIA's architecture papers.
_FLOP_PER_CYCLE = {
    80: {"float32": 128, "tf32": 1024, "bfloat16": 2048, "float16": 2048},
    90: {"float32": 256, "tf32": 2048, "bfloat16": 4096, "float16": 4096, FP8: 8192},
}
_CUBE, _CUBES = ("4096x4096x4096",), ("4096x4096x4096", "8192x8192x8192")
_FP8_FORMS = ("fp8-tensor-fast", "fp8-row-fast", "fp8-tensor", "fp8-row")
_CUTLASS_INT4 = ("cutlass-int4-reordered", "cutlass-int4")


class Goal(NamedTuple):
    kernels: tuple[str, ...]  # the fastest of these counts
    shapes: tuple[str, ...]
    speed: float  # against the control


GOALS = (
    *(Goal((f"cutlass-{form}",), _CUBES, 0.97) for form in ("bf16", "fp16", "tf32", *_FP8_FORMS)),
    Goal(("cutlass-simt",), _CUBE, 0.90),
    *(Goal((f"triton-tma-{form}",), _CUBES, 0.95) for form in ("bf16", "fp16", *_FP8_FORMS)),
    Goal(("triton-tma-tf32",), _CUBE, 0.88),
    Goal(("triton-ieee",), _CUBE, 0.88),
    Goal(
        (*_CUTLASS_INT4, "cutlass-sm80-int4", "triton-int4", "torch-int4"),
        ("1x8192x8192", "16x8192x8192"),
        2.0,
    ),
    Goal(_CUTLASS_INT4, _CUBE, 0.80),
)


def speed(request: Request) -> int:
    with request.runner() as runner:
        specs = {spec.name: spec for spec in runner.specs}
        cases = [
            Case(specs[name], problem)
            for goal in GOALS
            for problem in parse_problems(*goal.shapes)
            for name in goal.kernels
        ]
        measurements = runner.measure(matching(cases, request.match), effort=_EFFORT)
        print(words.stack_text(runner.loaded), end="\n\n")
    gpu = find_gpu()
    assert gpu is not None
    rows = [["kernel", "shape", "time", "rate", "of the limit", "speed vs cuBLAS", "target", ""]]
    met = []
    for goal in GOALS:
        for shape in goal.shapes:
            found = [m for m in measurements if m.kernel in goal.kernels and m.problem == shape]
            # A wrong result is never timed as a win.
            timed = [(1 / m.ratio.value, m) for m in found if m.status == "pass" and m.ratio]
            if timed:
                ratio, best = max(timed, key=lambda pair: pair[0])
                met.append(ratio >= goal.speed)
                figures = [f"{ratio:.3f}", f"{goal.speed:.2f}", "met" if met[-1] else "missed"]
                rows.append([best.kernel, shape, *_rates(best, gpu), *figures])
    print(terminal.table(rows, right=(2, 3, 4, 5, 6)))
    wrong = [f"{m.kernel} at {m.problem}: {m.reason}" for m in measurements if m.wrong]
    for note in (*terminal.skip_notes(measurements), *wrong):
        print(plain(note))
    if request.json:
        write_json(request.json, {"schema": 1, "results": list(map(result_row, measurements))})
    return 1 if wrong else 0 if met else 3


def _rates(m: Measurement, gpu: Gpu) -> list[str]:
    """Against whichever binds, arithmetic at the highest clock or memory."""
    assert m.time and m.tflops
    traffic = m.bytes_moved / m.time.value
    per_cycle = _FLOP_PER_CYCLE.get(gpu.arch, {}).get(m.claim.split("×")[0])
    of_memory = traffic / gpu.bytes_per_second
    of_arithmetic = m.tflops * 1e12 / (per_cycle * gpu.cycles_per_second) if per_cycle else None
    time = words.seconds_text(m.time.value)
    if of_memory > (of_arithmetic or 0.5):
        return [time, f"{traffic / 1e9:.0f} GB/s", f"{of_memory:.0%}"]
    return [time, f"{m.tflops:.0f} TFLOP/s", f"{of_arithmetic:.0%}" if of_arithmetic else ""]
