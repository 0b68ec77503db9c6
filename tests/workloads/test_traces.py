import gzip
import json

import pytest
import torch
from torch.profiler import ProfilerActivity, profile

from gemmbench.support.errors import UsageError
from gemmbench.workloads.shape_files import ShapeList

ones = torch.ones


def traced(path, run, record_shapes=True):
    if not torch.profiler.kineto_available():
        pytest.skip("this torch was built without Kineto, and exports no shapes")
    with profile(activities=[ProfilerActivity.CPU], record_shapes=record_shapes) as profiler:
        run()
    profiler.export_chrome_trace(str(path))
    return path


def counts(path):
    return {str(problem): calls for problem, calls in ShapeList().read([str(path)]).counts.items()}


def test_each_product_of_a_real_run_counts_once(tmp_path):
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

    plain = traced(tmp_path / "trace.json", run)
    packed = tmp_path / "trace.json.gz"
    packed.write_bytes(gzip.compress(plain.read_bytes()))
    expected = {"6x16x8": 3, "5x7x6": 4, "40x50x40": 3, "9x11x10": 2, "12x14x13": 1, "17x1x18": 1}
    assert counts(plain) == counts(packed) == expected
    assert not any("left out" in note for note in ShapeList().read([str(plain)]).notes)


def test_a_backward_pass_adds_two_products(tmp_path):
    a, b = ones(2, 3, requires_grad=True), ones(3, 5, requires_grad=True)
    path = traced(tmp_path / "trace.json", lambda: (a @ b).sum().backward())
    assert counts(path) == {"2x5x3": 1, "2x3x5": 1, "3x5x2": 1}


def test_quantised_products_are_read_and_unreadable_ones_are_named(tmp_path):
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
    assert "aten::_grouped_mm are left out" in ShapeList().read([str(path)]).notes[-1]


def test_a_trace_with_no_shapes_or_no_products_says_how_to_record_one(tmp_path):
    with pytest.raises(UsageError, match="record_shapes=True"):
        counts(traced(tmp_path / "a.json", lambda: ones(2, 2) @ ones(2, 2), record_shapes=False))
    with pytest.raises(UsageError, match="no aten::mm"):
        counts(traced(tmp_path / "b.json", lambda: ones(2) + 1))
