"""`gemmbench speed`: the tuned kernels beside torch's, and beside what the hardware allows."""

from gemmbench.model.measurement import Case
from gemmbench.model.problem import parse_problems
from gemmbench.stacks.machine import find_gpu
from gemmbench.timing.peaks import flops_per_second
from gemmbench.verdicts.goals import Goal, SpeedResult
from gemmbench.workflows.cases import matching
from gemmbench.workflows.request import Request

# Long enough that the GPU settles at the clock that it can sustain.
_EFFORT = 5
_CUBE = parse_problems("4096x4096x4096")
_CUBES = parse_problems("4096x4096x4096", "8192x8192x8192")
_FP8_FORMS = ("fp8-tensor-fast", "fp8-row-fast", "fp8-tensor", "fp8-row")
_CUTLASS_INT4 = ("cutlass-int4-reordered", "cutlass-int4")
_EIGHT_CUBES = parse_problems("8x4096x4096x4096")
_LAYER_FORMS = {
    "int8": _CUBE,
    "fp8-block": _CUBE,
    "bias-gelu": _CUBE,
    "grouped": _EIGHT_CUBES + parse_problems("8x4096x4096x4096-skewed"),
}

GOALS = (
    *(Goal((f"cutlass-{form}",), _CUBES, 0.97) for form in ("bf16", "fp16", "tf32", *_FP8_FORMS)),
    Goal(("cutlass-simt",), _CUBE, 0.90),
    *(Goal((f"triton-tma-{form}",), _CUBES, 0.95) for form in ("bf16", "fp16", *_FP8_FORMS)),
    Goal(("triton-tma-tf32",), _CUBE, 0.88),
    Goal(("triton-ieee",), _CUBE, 0.88),
    Goal(
        (*_CUTLASS_INT4, "cutlass-sm80-int4", "triton-int4", "torch-int4"),
        parse_problems("1x8192x8192", "16x8192x8192"),
        2.0,
    ),
    Goal(_CUTLASS_INT4, _CUBE, 0.80),
    *(Goal((f"cutlass-{form}",), problems, 0.95) for form, problems in _LAYER_FORMS.items()),
    *(Goal((f"triton-{form}",), problems, 0.80) for form, problems in _LAYER_FORMS.items()),
    Goal(("triton-batched",), _EIGHT_CUBES, 0.80),
)


def speed(request: Request) -> SpeedResult:
    with request.runner() as runner:
        gpu = find_gpu()
        assert gpu is not None
        specs = {spec.name: spec for spec in runner.specs}
        cases = [
            Case(specs[name], problem)
            for goal in GOALS
            for problem in goal.problems
            for name in goal.kernels
        ]
        measurements = runner.measure(matching(cases, request.match), effort=_EFFORT)
        return SpeedResult(
            stack=runner.loaded,
            goals=GOALS,
            measurements=measurements,
            bytes_per_second=gpu.bytes_per_second,
            flops_per_second={case.spec.name: flops_per_second(gpu, case.spec) for case in cases},
        )
