import contextlib
import gzip
import json

import pytest
import torch

from gemmbench.support.errors import UsageError
from gemmbench.workloads.reading import read_workload, recorded_workload
from gemmbench.workloads.shape_files import ShapeList
from gemmbench.workloads.sources import parse_json
from gemmbench.workloads.summary import summary
from tests.workloads.recorded import brief, damaged_copies, traced, write_trace

ones = torch.ones


def counts(path):
    return {str(problem): calls for problem, calls in ShapeList().read([str(path)]).counts.items()}


def test_each_product_of_a_real_run_counts_once(tmp_path, capsys):
    def run():
        layer = torch.nn.Linear(8, 16)
        for _ in range(3):
            layer(ones(2, 3, 8))
        ones(2, 2, 5, 6) @ ones(2, 2, 6, 7)
        ones(3, 40, 80)[:, :, ::2].bmm(ones(3, 40, 100)[:, :, ::2])  # a loop of addmm inside
        torch.addbmm(ones(9, 11), ones(2, 9, 10), ones(2, 10, 11))
        with torch.autocast("cpu"):
            torch.mm(ones(12, 13), ones(13, 14))
        ones(17, 18) @ ones(18)
        ones(0, 4) @ ones(4, 4)

    plain = write_trace(tmp_path / "trace.json", run)
    packed = tmp_path / "trace.json.gz"
    packed.write_bytes(gzip.compress(plain.read_bytes()))
    expected = {"6x16x8": 3, "5x7x6": 4, "40x50x40": 3, "9x11x10": 2, "12x14x13": 1, "17x1x18": 1}
    assert counts(plain) == counts(packed) == expected
    assert "left out" not in capsys.readouterr().err


def test_a_backward_pass_adds_two_products(tmp_path):
    a, b = ones(2, 3, requires_grad=True), ones(3, 5, requires_grad=True)
    path = write_trace(tmp_path / "trace.json", lambda: (a @ b).sum().backward())
    assert counts(path) == {"2x5x3": 1, "2x3x5": 1, "3x5x2": 1}


def test_quantised_products_are_read_and_unreadable_ones_are_named(tmp_path, capsys):
    def event(name, start, dimensions, category="cpu_op", thread=1):
        timing = {"ph": "X", "ts": start, "dur": 5, "pid": 1, "tid": thread}
        return {**timing, "name": name, "cat": category, "args": {"Input Dims": dimensions}}

    events = [
        event("aten::_scaled_mm", 0, [[16, 64], [64, 32], [], []]),
        event("aten::_scaled_mm", 1, [[16, 64], [64, 32], [], []], thread=2),
        event("aten::_weight_int4pack_mm", 10, [[4, 256], [16, 2, 32, 4], [], [2, 128, 2]]),
        event("aten::_grouped_mm", 20, [[16, 64], [4, 64, 32]]),
        event("aten::mm", 30, [[1, 1], [1, 1]], category="gpu_user_annotation"),
    ]
    path = tmp_path / "trace.json"
    path.write_text(json.dumps({"traceEvents": events}))
    assert counts(path) == {"16x32x64": 2, "4x128x256": 1}
    assert "aten::_grouped_mm are left out" in capsys.readouterr().err


def test_a_trace_with_no_shapes_or_no_products_says_how_to_record_one(tmp_path):
    with pytest.raises(UsageError, match="record_shapes=True"):
        counts(
            write_trace(tmp_path / "a.json", lambda: ones(2, 2) @ ones(2, 2), record_shapes=False)
        )
    with pytest.raises(UsageError, match="no aten::mm"):
        counts(write_trace(tmp_path / "b.json", lambda: ones(2) + 1))


def operator(name, start, duration, link, **inputs):
    timing = {"ph": "X", "cat": "cpu_op", "pid": 1, "tid": 1, "ts": start, "dur": duration}
    arguments = {key.replace("_", " "): value for key, value in inputs.items()}
    return timing | {"name": name, "args": arguments | {"External id": link}}


def kernel(name, duration, link):
    return operator(name, 500, duration, link) | {"cat": "kernel", "pid": 0, "tid": 7}


ADDMM = {
    "Input_Dims": [[4], [2, 3], [3, 4], [], []],
    "Input_Strides": [[1], [8, 1], [1, 3], [], []],
}
ADDMM |= {"Input_type": ["float"] * 3 + ["Scalar"] * 2, "Concrete_Inputs": ["", "", "", "1", "0.5"]}
GROUPED = {"Input_Dims": [[7, 8], [2, 8, 8], [2], [], []]}
GROUPED |= {"Input_type": ["c10::BFloat16", "c10::BFloat16", "int", "", ""]}
ON_A_GPU = [
    operator("aten::linear", 0, 9, 1),
    operator("aten::addmm", 1, 7, 2, **ADDMM),
    operator("aten::_scaled_dot_product_flash_attention", 10, 9, 3),
    operator("aten::_flash_attention_forward", 11, 7, 4),
    operator("vllm::fused_moe", 20, 9, 5),
    operator("aten::_grouped_mm", 30, 9, 6, **GROUPED),
    kernel("sm90_xmma_gemm_f32f32_tf32f32_f32_tn", 30, 2),
    kernel("flash_fwd_kernel", 25, 4),
    kernel("fused_moe_kernel", 20, 5),
    kernel("cutlass_grouped", 10, 6),
    kernel("nvjet_tst_64x8", 10, 0),  # in a CUDA graph, which has no operator around it
    kernel("elementwise_kernel", 5, 1),
]


def test_a_gpu_s_time_is_shared_among_products_and_what_is_left_out(tmp_path):
    for name in ("rank0.json", "rank1.json"):
        (tmp_path / name).write_text(json.dumps({"traceEvents": ON_A_GPU}))
    workload = read_workload(["rank0.json", "rank1.json"], folder=tmp_path)
    grouped, addmm = workload.products
    assert (addmm.device, addmm.calls, addmm.seconds) == ("cuda", 2, 60e-6)
    assert (addmm.a.strides, addmm.b.layout, addmm.bias.sizes) == ((8, 1), "column", (4,))
    assert (addmm.options, addmm.flags.fp32_precision) == ((("alpha", 0.5),), "tf32")
    assert (grouped.group_sizes, grouped.launches) == ((4, 3), ("cutlass_grouped",))
    assert "groups are taken to be even" in workload.notes[-1]
    assert [line.removeprefix("Left out: ") for line in summary(workload)[-4:]] == [
        "aten::_scaled_dot_product_flash_attention (fused attention), 2 calls, 25.0% of the time.",
        "vllm::fused_moe (custom operator), 2 calls, 20.0% of the time.",
        "nvjet_tst_64x8 (compiled, or in a CUDA graph), 2 calls, 10.0% of the time.",
        "other kernels (not products), 2 calls, 5.0% of the time.",
    ]


def test_autocast_s_product_has_the_dtype_that_ran(tmp_path):
    with torch.autocast("cpu"):
        workload = traced(tmp_path, lambda: torch.bmm(ones(2, 3, 4), ones(2, 4, 5)))
    assert brief(workload) == {"bmm 3x5x4 bfloat16": 1}
    assert 0 < sum(row.share for row in workload.left_out) < 1


def test_no_damaged_event_gets_past_as_another_error():
    opened = 0
    for events in damaged_copies([ON_A_GPU[1], *ON_A_GPU[5:7]]):
        with contextlib.suppress(UsageError):
            workload = recorded_workload(parse_json(json.dumps({"traceEvents": events})))
            assert all(product.flops > 0 for product in workload.products) and summary(workload)
            opened += 1
    assert opened
