import pytest

import gemmbench
from gemmbench.judge.under_test import KernelUnderTest
from gemmbench.model.problem import Problem
from gemmbench.stacks.machine import find_gpu
from gemmbench.timing import controls
from gemmbench.timing.measure import measure_case
from gemmbench.timing.timer import control_sampler
from tests.judge.declared import FORMATS, twin

OPERATIONS = (
    {},
    {"bias": True, "activation": "relu"},
    {"a_layout": "column", "accumulate": True, "out_dtype": "float32"},
    {"op": "batched", "a_layout": "column"},
    {"op": "grouped", "bias": True, "b_layout": "column", "align": (4, 1, 1)},
)
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
# Each with the controls on a GPU, nearest first.
BF16, FP8 = "cublas-bfloat16", "cublas-fp8"
NEAREST = [
    ("bfloat16", {}, [BF16]),
    ("uint4", {"bias": True}, ["cublas-float16-bias"]),
    ("float32", {"activation": "silu"}, ["cublas-float32-bias-gelu"]),
    ("bfloat16", OPERATIONS[2], [f"{BF16}-accumulate-float32", f"{BF16}-accumulate"]),
    ("w8a8", {"bias": True}, ["cublas-int8", f"{BF16}-bias"]),
    ("fp8", {"fast_accumulation": True}, [f"{FP8}-fast", BF16]),
    ("fp8 blocks", {}, [f"{FP8}-block", FP8, BF16]),
    ("nvfp4", {}, ["torch-scaled-nvfp4", BF16]),
    ("int8", {"op": "batched"}, [f"{BF16}-batched"]),
    ("int4", {"op": "grouped"}, ["torch-grouped-bfloat16", f"{BF16}-each-group"]),
    ("fp8", {"op": "grouped"}, ["torch-grouped-fp8", "torch-grouped-bfloat16"]),
]


def control_of(kernel, device, shape="36x48x128", torch_varies=False):
    tested, warnings = KernelUnderTest(kernel, device), []
    problem = kernel.spec.problem_for(Problem.parse(shape))
    trial = tested.random_trial(problem)
    sampler = control_sampler(tested, trial, torch_varies, warnings)
    assert warnings == []
    return tested, trial, sampler


@pytest.mark.parametrize(("format", "declared", "names"), NEAREST)
def test_the_control_is_torchs_nearest_equivalent(format, declared, names):
    found = controls.controls_for(twin(format, **declared).spec, "cuda", torch_varies=False)
    assert [control.spec.name for control in found][: len(names)] == names


@pytest.mark.gpu
@pytest.mark.skipif(not find_gpu() or find_gpu().arch != 90, reason="needs an sm90 GPU")
def test_on_hopper_the_nearest_control_runs_unless_it_needs_blackwell():
    ran = [control_of(twin(format, **more), "cuda")[2] for format, more, _ in NEAREST]
    assert [(sampler.tested.spec.name, sampler.label) for sampler in ran] == [
        (names[format == "nvfp4"], "graph") for format, _, names in NEAREST
    ]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("shape", ["36x48x128", "4x7x128"])
def test_every_declaration_has_a_control_that_multiplies_the_same_values(device, shape):
    formats = FORMATS if device == "cuda" else ("float32", "w8a8 static", "mxfp4", "uint4")
    for kernel in (twin(format, **more) for format in formats for more in OPERATIONS):
        tested, trial, sampler = control_of(kernel, device, shape)
        control, name = sampler.tested, (kernel.spec.name, sampler.tested.spec.name)
        assert control.operation.flops(trial.shape) == tested.operation.flops(trial.shape), name
        control.operation.row_step = tested.operation.row_step  # it has the kernel's groups
        (due,) = control.operation.sums(sampler.trial.operands, trial.shape)
        got = control.run(sampler.trial).double()
        if name[1].endswith(("relu", "gelu")):
            due = due._replace(value=due.value.relu())
        assert (got - due.value).norm() < 0.01 * due.value.norm(), name


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("declared", OPERATIONS)
def test_where_torch_varies_the_control_does_without_it(device, declared):
    _, trial, sampler = control_of(twin("fp8 blocks", **declared), device, torch_varies=True)
    name = {"cpu": "numpy-float32", "cuda": "plain-cuda-bfloat16"}[device]
    assert sampler.tested.spec.name == name
    a, b = (sampler.trial.operands[operand].double() for operand in "ab")
    due = a @ (b[0] if trial.shape.count else b)
    assert (sampler.tested.run(sampler.trial) - due).norm() < 0.01 * due.norm()


def test_a_control_that_raises_costs_the_case_only_its_ratio(monkeypatch):
    monkeypatch.setattr(controls, "_mm", lambda a, b, *, out: 1 / 0)
    tested = KernelUnderTest(gemmbench.kernel(name="mine")(lambda a, b: a @ b), "cpu")
    m = measure_case(tested, Problem.parse("8x8x8"), thorough=False)
    assert (m.status, m.control, bool(m.samples)) == ("pass", "", True)
    assert "torch-float32 was left out: it raised ZeroDivisionError" in m.warnings[0]
