from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from gemmbench.backends.replay.kernel import replay_of
from gemmbench.backends.replay.specs import problem_of, spec_of
from gemmbench.backends.torch import quantised
from gemmbench.judge.sequence import judge_case, probe_kernel
from gemmbench.judge.under_test import KernelUnderTest
from gemmbench.model.measurement import Measurement
from gemmbench.model.product import Flags, Product, Tensor
from tests.backends.replay.calls import calls_on
from tests.backends.replay.profiles import profiled, recorded, replayed, under_test

ON_GPU = pytest.mark.gpu
# Narrow sums, and the operators that no built-in kernel calls just so. The rest get fewer probes.
FULLY_PROBED = ("linear", "long float16 sums", "int4 weights", "fp8 v2", "fp8 experts")
CALLS = [
    pytest.param(device, name, marks=[ON_GPU] * (device == "cuda"))
    for device in ("cpu", "cuda")
    for name in calls_on(device)
]


@pytest.mark.parametrize(("device", "name"), CALLS)
def test_a_replay_makes_the_same_call_and_stock_torch_passes(device, name, tmp_path):
    call = calls_on(device)[name]
    (case,) = recorded(call, tmp_path / "workload.json", device)
    assert case.why_not(device) is None
    assert replayed([case], device).calls == profiled(call, device).calls != {}
    judge_case(under_test(case, device), case.problem, outcome := Measurement(), thorough=True)
    assert outcome.status == "pass", outcome.reason
    if device == "cuda":
        tested, quick = under_test(case, device), name not in FULLY_PROBED
        probed = probe_kernel(tested, timed=[case.problem.shape], quick=quick)
        assert probed.status == "pass", probed.reason


def one_wrong(result):
    result[(0,) * result.dim()] += 1
    return result


@pytest.mark.parametrize("name", calls_on("cpu"))
def test_a_torch_that_gets_one_element_wrong_is_caught(name, tmp_path):
    (case,) = recorded(calls_on("cpu")[name], tmp_path / "workload.json", "cpu")
    right = replay_of(case.spec)
    wrong = replace(right, function=lambda *arguments: one_wrong(right.function(*arguments)))
    judge_case(KernelUnderTest(wrong, "cpu"), case.problem, outcome := Measurement(), thorough=True)
    assert outcome.status == "fail"


def test_names_and_fingerprints_stay_on_their_curves(tmp_path):
    calls = calls_on("cpu")
    names = ("linear", "heads", "scores", "fp8 by row", "experts", "experts' gradient", "no oneDNN")
    cases = (recorded(calls[name], tmp_path / "workload.json", "cpu")[0] for name in names)
    assert {case.name: case.spec.fingerprint for case in cases} == {
        "addmm-bf16-nt/48x64x128": "561c5685c183814c",
        "bmm-bf16-nt-e9dd6e/3x48x64x128": "3d597f225401163d",
        "baddbmm-bf16-nt-6c2222/3x48x64x128": "662da5d76bc4aede",
        "scaled_mm-e4m3-bf16-nt-8cb559/48x64x128": "debaa5e3df1742d7",
        "grouped_mm-bf16-nt/3x(17+0+31)x64x128": "fe8689274865b967",
        "grouped_mm-bf16-tn-9a8aa0/3x48x64x128": "50b1b5c3cf4df14d",
        "mm-bf16-nt-nomkldnn/48x64x128": "ab79824b84e30061",
    }


@pytest.mark.parametrize(
    ("flags", "dtype", "on_gpu", "on_cpu"),
    [
        (Flags(), "bfloat16", "bfloat16, narrow partial sums", "bfloat16"),
        (Flags(reduced_precision_reduction=False), "bfloat16", "bfloat16", "bfloat16"),
        (Flags(fp16_accumulation=True), "float16", "float16, narrow sums", "float16"),
        (Flags(), "float32", "float32", "float32"),
        (Flags(fp32_precision="tf32"), "float32", "tf32", "tf32"),
    ],
)
def test_a_replay_claims_what_its_flags_allow(flags, dtype, on_gpu, on_cpu):
    tensors = tuple(Tensor(name, dtype, (8, 8), (8, 1)) for name in ("self", "mat2"))
    products = (Product("mm", tensors, flags=flags, device=device) for device in ("cuda", "cpu"))
    assert [spec_of(product).claim for product in products] == [on_gpu, on_cpu]


@pytest.mark.parametrize(
    ("dtype", "element", "scales"),
    [
        ("mxfp8", "float8_e4m3fn", [("float8_e8m0fnu", (128, 4))]),
        ("mxfp4", "float4_e2m1fn_x2", [("float8_e8m0fnu", (512,))]),
        ("nvfp4", "float4_e2m1fn_x2", [("float8_e4m3fn", (1024,)), ("float32", (1,))]),
    ],
)
def test_blackwells_formats_get_the_recorded_tensors(dtype, element, scales, monkeypatch):
    """Its operator is not called, since that takes a Blackwell."""
    monkeypatch.setattr(quantised, "current_target", lambda: SimpleNamespace(arch=100))
    k = 128 if dtype == "mxfp8" else 64
    tensors = [Tensor("self", element, (48, k), (k, 1)), Tensor("mat2", element, (k, 32), (1, k))]
    for name in ("scale_a", "scale_b"):
        tensors += [Tensor(name, kind, size, torch.empty(size).stride()) for kind, size in scales]
    swizzle = (1, 0)[: len(scales)]
    options = [(f"{word}_{side}", swizzle) for word in ("recipe", "swizzle") for side in "ab"]
    options.append(("out_dtype", "bfloat16"))
    product = Product("_scaled_mm_v2", tuple(tensors), tuple(options), device="cuda")
    tested = KernelUnderTest(replay_of(spec_of(product)), "cpu")
    trial = tested.random_trial(problem_of(product))
    a, b, scale_a, _, _, scale_b, *_ = tested.prepare(trial, tested.stage(trial))[0]
    assert (tested.spec.dtype, str(trial.shape)) == (dtype, "48x32x128")
    assert [(str(t.dtype), t.shape, t.stride()) for t in (a, b, *scale_a, *scale_b)] == [
        (f"torch.{t.dtype}", t.sizes, t.strides) for t in tensors
    ]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=ON_GPU)])
@pytest.mark.parametrize("name", ["llama_training", "mixtral_forward", "eager_mixtral_forward"])
def test_a_models_replays_call_and_launch_just_what_it_did(name, device, tmp_path):
    pytest.importorskip("transformers")
    from tests.backends.replay import steps

    step = getattr(steps, name)(device)
    cases = recorded(step, tmp_path / "step.json", device)
    assert len(cases) > 5 and not any(case.why_not(device) for case in cases)
    calls = profiled(step, device).calls
    assert replayed(cases, device).calls == calls
    assert all(launches for *_, launches in calls) == (device == "cuda")
