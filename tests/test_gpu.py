"""Everything that needs a GPU. `pytest -m gpu` runs these."""

import pytest
import torch

import gemmbench
from gemmbench.backends import registry
from gemmbench.judge.staging import tensors_of
from gemmbench.judge.under_test import KernelUnderTest
from gemmbench.model.problem import Problem
from gemmbench.stacks.machine import find_gpu
from gemmbench.timing.timer import sampler_for
from gemmbench.worker.handlers import Handlers
from gemmbench.worker.protocol import Measure, Start, Target
from tests.judge.correct import CORRECT
from tests.judge.planted import PLANTED
from tests.judge.score import judged

pytestmark = pytest.mark.gpu
hopper = pytest.mark.skipif(not find_gpu() or find_gpu().arch != 90, reason="needs an sm90 GPU")


@pytest.mark.parametrize(
    "name",
    [
        "rounded_tf32",
        "last_tile_unwritten",
        "store_unmasked",
        "nibbles_swapped",
        "result_cached_by_shape",
    ],
)
def test_planted_faults_get_the_same_diagnosis_on_a_gpu(name):
    assert judged(PLANTED[name].kernel, 0, "cuda").fault == PLANTED[name].kind


@pytest.mark.parametrize("name", ["backwards", "bfloat16_split_k", "unfused_bias_and_gelu"])
def test_correct_kernels_pass_on_a_gpu(name):
    outcome = judged(CORRECT[name], 0, "cuda")
    assert outcome.status == "pass", outcome.reason


def test_kernels_that_a_graph_cannot_hold_are_timed_with_events_and_a_bad_access_costs_one(cli):
    file = cli.write(
        "kernels.py",
        """
        import torch, gemmbench

        @gemmbench.kernel(dtype="float32")
        def illegal(a, b):
            return a[torch.tensor([2**30], device=a.device)]

        @gemmbench.kernel(dtype="float32")
        def captured(a, b):
            return a @ b

        @gemmbench.kernel(dtype="float32")
        def waits_for_the_host(a, b):
            a[0, 0].item()
            return a @ b

        @gemmbench.kernel(dtype="float32")
        def then_captured(a, b):
            return a @ b
        """,
    )
    rows = cli.check("--kernels", file, "--shapes", "512x512x512").rows
    assert {name: (row["status"], row["timer"]) for name, row in rows.items()} == {
        "illegal": ("crashed", ""),
        "captured": ("pass", "graph"),
        "waits_for_the_host": ("pass", "events"),
        "then_captured": ("pass", "graph"),
    }
    assert rows["captured"]["launches"][0]["registers"] > 0


def test_a_users_cuda_file_builds_against_the_points_headers(cli):
    cli.write(
        "mine.cu",
        """
        #include "cutlass/version.h"
        __global__ void gemm(const float* a, const float* b, float* c, int n, int k) {
          float sum = 0;
          size_t row = blockIdx.x, column = blockIdx.y;
          for (int i = 0; i < k; ++i) sum += a[row * k + i] * b[size_t(i) * n + column];
          c[row * n + column] = CUTLASS_MINOR == 7 ? sum : 0;
        }
        extern "C" void run(float* a, float* b, float* c, int m, int n, int k, cudaStream_t s) {
          gemm<<<dim3(m, n), 1, 0, s>>>(a, b, c, n, k);
        }
        """,
    )
    file = cli.write(
        "kernels.py",
        """
        import ctypes, torch, gemmbench

        def launch(a, b, out, stream):
            pointers = (ctypes.c_void_p(t.data_ptr()) for t in (a, b, out))
            library = gemmbench.load_cuda("mine.cu")
            library.run(*pointers, *out.shape, len(b), ctypes.c_void_p(stream))

        @gemmbench.kernel(dtype="float32", contiguous=True, shapes="64x64x64")
        def on_the_current_stream(a, b, out):
            launch(a, b, out, torch.cuda.current_stream().cuda_stream)

        @gemmbench.kernel(dtype="float32", contiguous=True, shapes="64x64x64")
        def on_the_default_stream(a, b, out):
            launch(a, b, out, 0)
        """,
    )
    rows = cli.check("--kernels", file, "--point", "cutlass-3.7.0", "--timeout", 2).rows
    assert [(row["status"], row["timer"]) for row in rows.values()] == [
        ("pass", "graph"),
        ("pass", "events"),
    ]


def test_tritons_default_dot_fails_as_truncated_tf32(cli):
    done = cli.check("-k", "known-triton-default-dot")
    (row,) = done.rows.values()
    assert (row["status"], row["bits"], row["rounding"]) == ("fail", 10, "truncated")
    assert 'input_precision="ieee"' in row["reason"]
    assert done.returncode == 0  # it is wrong on purpose


@hopper
def test_the_known_faults_of_addmm_and_dot_scaled_are_named(cli):
    done = cli.check("-k", "known-torch-bias-unfused", "-k", "known-triton-least-scale")
    assert done.rows["known-torch-bias-unfused"]["fault"] == "unfused"
    least = done.rows["known-triton-least-scale"]  # which Triton 3.9 gets right
    assert least["status"] == "pass" or "They are left at zero" in least["reason"]
    assert done.returncode == 0


def test_torch_compile_launches_its_template_and_never_runs_eagerly():
    tested = KernelUnderTest(registry.builtin()["torch-compile"], "cuda")
    trial = tested.random_trial(Problem.parse("67x136x96"))
    assert trial.expected.holds(tested.run(trial))
    (launch,) = sampler_for(tested, trial).launches
    assert launch["name"].startswith("triton_tem")
    with torch.compiler.set_stance("force_eager"), pytest.raises(RuntimeError, match="eagerly"):
        tested.kernel(*tensors_of(tested.stage(trial)))


@hopper
@pytest.mark.parametrize(("release", "fault"), [("3.7.0", "scales"), ("3.8.0", "")])
def test_the_mixed_input_bug_is_a_fault_in_the_scales(cli, release, fault):
    done = cli.check("--point", f"cutlass-{release}", "-k", "f32scales/128x2048x2048")
    assert (done.returncode, done.rows["cutlass-int4-f32scales"]["fault"]) == (bool(fault), fault)


def test_gpu_memory_does_not_grow_with_the_number_of_cases():
    handlers, reserved = Handlers(Start([], {}, "cuda", None, 0, [])), []
    request = Measure(Problem.parse("4096x4096x256"), False, False, effort=1, time_compile=False)
    for _ in range(30):
        reply = handlers.answer(Target("torch-conv-tf32"), request).reply
        assert reply["status"] == "pass", reply["reason"]
        reserved.append(torch.cuda.memory_reserved())
    assert max(reserved) < reserved[1] + 1.5 * 2**30


def test_a_sample_of_a_short_kernel_visits_several_copies_of_operands_larger_than_l2():
    places = set()

    @gemmbench.kernel(dtype="bfloat16", b_layout="column")
    def noting(a, b):
        places.add(b.data_ptr())
        return a @ b

    tested = KernelUnderTest(noting, "cuda")
    sampler = sampler_for(tested, tested.random_trial(Problem.parse("16x8192x8192")))
    assert sampler.label == "graph"
    assert places >= {arguments[1].data_ptr() for _, arguments, _ in sampler.sets}
    assert len(sampler.sets) == min(sampler.calls, 7)  # eight of them would pass 1 GiB


@hopper
def test_every_built_in_kernel_passes_the_judge_or_is_wrong_on_purpose(cli):
    done = cli.check("--point", "cutlass-4.2.0")
    print(done.output)
    rows = [row for row in done.report["results"] if row["status"] != "skipped"]
    on_a_gpu = {name for name, k in registry.builtin().items() if "cuda" in k.spec.devices}
    skipped = (row for row in done.report["results"] if row["status"] == "skipped")
    for_blackwell = {row["kernel"] for row in skipped if "Blackwell" in row["reason"]}
    assert for_blackwell - {"triton-nvfp4"} == {"torch-mxfp8", "torch-mxfp4", "torch-nvfp4"}
    # The DSL's kernel has a test of its own, on releases of the DSL.
    assert on_a_gpu - for_blackwell - {row["kernel"] for row in rows} <= {"cutlass-dsl-bf16"}
    assert (done.returncode, done.report["verdict"]) == (0, "pass")
