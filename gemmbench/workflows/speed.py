"""`gemmbench speed`: the tuned kernels beside torch's, and beside what the hardware allows."""

from collections.abc import Sequence

from gemmbench.model.measurement import Case, Measurement
from gemmbench.model.problem import Problem, parse_problems
from gemmbench.stacks.machine import find_gpu
from gemmbench.timing.peaks import flops_per_second
from gemmbench.verdicts.goals import Goal, SpeedResult
from gemmbench.workflows.cases import matching
from gemmbench.workflows.request import Request
from gemmbench.workloads.sampled_shapes import decoding_sample, is_decoding, sample

# Long enough that the GPU settles at the clock that it can sustain.
_EFFORT = 5
_CUBE = parse_problems("4096x4096x4096")
_CUBES = parse_problems("4096x4096x4096", "8192x8192x8192")
_FP8_FORMS = ("fp8-tensor-fast", "fp8-row-fast", "fp8-tensor", "fp8-row")
_CUTLASS_INT4 = ("cutlass-int4-reordered", "cutlass-int4")
_INT4 = (*_CUTLASS_INT4, "cutlass-sm80-int4", "triton-int4", "torch-int4")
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
    Goal(("cutlass-dsl-bf16",), _CUBE, 0.90),
    *(Goal((f"triton-tma-{form}",), _CUBES, 0.95) for form in ("bf16", "fp16", *_FP8_FORMS)),
    Goal(("triton-tma-tf32",), _CUBE, 0.88),
    Goal(("triton-ieee",), _CUBE, 0.88),
    Goal(_INT4, parse_problems("1x8192x8192", "16x8192x8192"), 2.0),
    Goal(_CUTLASS_INT4, _CUBE, 0.80),
    *(Goal((f"cutlass-{form}",), problems, 0.95) for form, problems in _LAYER_FORMS.items()),
    *(Goal((f"triton-{form}",), problems, 0.80) for form, problems in _LAYER_FORMS.items()),
    Goal(("triton-batched",), _EIGHT_CUBES, 0.80),
)


def sample_goals(problems: Sequence[Problem], decoding: Sequence[Problem]) -> list[Goal]:
    """The goals on any shape. INT4's holds where reading the weights is all the work."""
    fast = ("bf16", "fp16", "tf32", "fp8-tensor-fast", "fp8-row-fast")
    promoting = ("fp8-tensor", "fp8-row", "fp8-block")
    return [
        *(Goal((f"cutlass-{form}",), tuple(problems), 0.80, mean=0.97) for form in fast),
        *(Goal((f"triton-tma-{form}",), tuple(problems), 0.75, mean=0.95) for form in fast),
        *(Goal((f"cutlass-{form}",), tuple(problems), 0.75, mean=0.92) for form in promoting),
        Goal(
            _INT4, tuple(filter(is_decoding, decoding)), 2.0, mean=2.7, title="the best BF16×INT4"
        ),
    ]


def speed(request: Request, seed: int) -> SpeedResult:
    """On the fixed shapes and the sample that `seed` draws, or else on the request's shapes."""
    if given := request.problems:
        groups = [(sample_goals(given, given), 1)]
    else:
        groups = [(sample_goals(sample(seed), decoding_sample(seed)), 1), (list(GOALS), _EFFORT)]
    with request.runner() as runner:
        gpu = find_gpu()
        assert gpu is not None
        specs = {spec.name: spec for spec in runner.specs}
        efforts = {
            Case(specs[name], problem): effort
            for goals, effort in groups
            for goal in goals
            for problem in goal.problems
            for name in goal.kernels
        }
        cases = matching(list(efforts), request.match)
        runner.compile(cases)
        measurements: list[Measurement] = []
        for _, effort in groups:
            if chosen := [case for case in cases if efforts[case] == effort]:
                measurements += runner.measure(chosen, effort=effort)
        return SpeedResult(
            stack=runner.loaded,
            goals=[goal for goals, _ in groups for goal in goals],
            measurements=measurements,
            bytes_per_second=gpu.bytes_per_second,
            flops_per_second={case.spec.name: flops_per_second(gpu, case.spec) for case in cases},
            seed=None if given else seed,
        )
