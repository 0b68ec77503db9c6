import json
import threading

import pytest
import torch
import torch.nn.functional as F
from torch import ones
from torch.testing._internal.two_tensor import TwoTensor

import gemmbench
from gemmbench.backends.torch.flags import applied
from gemmbench.model.product import OPERATORS, Flags, Tensor
from gemmbench.support.errors import UsageError
from gemmbench.workloads import signatures
from gemmbench.workloads.reading import read_workload
from gemmbench.workloads.recording.tally import MOST_SPLITS
from tests.workloads.recorded import brief, calls, captured, left_out, traced

FP8 = torch.float8_e4m3fn


def offsets(*ends):
    return torch.tensor(ends, dtype=torch.int32)


def every_operator():
    a, b, stack = ones(32, 64), ones(64, 16), ones(3, 8, 8)
    torch.mm(a, b, out=ones(32, 16))
    torch.addmm(ones(16), a, b, beta=0.5, alpha=2)
    ones(32, 16).addmm_(a, b)
    torch._addmm_activation(ones(16), a, b, use_gelu=True)
    stack[:, :, ::2].bmm(ones(3, 4, 400)[:, :, ::2])  # a loop of addmm inside
    torch.baddbmm(stack, stack, stack.mT)
    torch.addbmm(stack[0], stack, stack)
    torch.addmv(ones(32), a, a[0])
    a.mv(a[0]), a[0].dot(a[0]), a[0].cfloat().vdot(a[0].cfloat())
    torch._int_mm(a.char(), b.char())
    column_major = b.t().contiguous().t().to(FP8)
    torch._scaled_mm(a.to(FP8), column_major, ones(()), ones(()), out_dtype=torch.bfloat16)
    whole = F.ScalingType.TensorWise
    F.scaled_mm(a.to(FP8), column_major, ones(1), whole, ones(1), whole)
    experts = ones(2, 64, 16, dtype=torch.bfloat16, requires_grad=True)
    torch._grouped_mm(a.bfloat16(), experts, offsets(16, 32)).backward(ones(32, 16).bfloat16())
    torch._weight_int8pack_mm(a, ones(16, 64).char(), ones(16))
    packed = torch._convert_weight_to_int4pack_for_cpu(ones(16, 64).int(), 1)
    torch._weight_int4pack_mm_for_cpu(a, packed, 32, ones(2, 16, 2))


def test_each_operator_is_recorded_once_as_the_profiler_saw_it(tmp_path):
    workload = captured(tmp_path, every_operator)
    assert list(calls(workload).values()) == [1] * 18
    assert calls(workload) == calls(traced(tmp_path, every_operator))
    assert "_weight_int4pack_mm_for_cpu 32x16x64 float32" in brief(workload)
    assert not workload.left_out


def test_a_product_holds_enough_to_make_the_same_call(tmp_path):
    workload = captured(tmp_path, every_operator)

    def call(product):
        def make(tensor):
            if tensor.name == "offs":
                return offsets(*product.offsets)
            storage = torch.zeros(2**14, dtype=getattr(torch, tensor.dtype))
            return storage.as_strided(tensor.sizes, tensor.strides)

        operator = getattr(getattr(torch.ops.aten, product.operator), product.overload)
        operator(**product.arguments(make, lambda name: getattr(torch, name)))

    assert calls(captured(tmp_path, lambda: list(map(call, workload.products)))) == calls(workload)


@pytest.mark.parametrize("operator", OPERATORS)
def test_the_signatures_are_torch_s(operator):
    packet = getattr(torch.ops.aten, operator, None) or pytest.skip("this torch lacks it")
    for overload in packet.overloads():
        schema = getattr(packet, overload)._schema
        assert signatures.parameters(operator, overload) == [a.name for a in schema.arguments]


def test_a_training_step_keeps_its_strides_bias_and_results(tmp_path):
    layer, batch = torch.nn.Linear(8, 16), torch.randn(2, 3, 8, requires_grad=True)
    gradients = []

    def step():
        gradients.append(torch.autograd.grad(layer(batch).square().sum(), [batch, layer.weight]))

    workload = captured(tmp_path, lambda: (step(), step()))
    step()
    assert all(map(torch.equal, gradients[0], gradients[2]))
    assert {p.mnk: (p.a.layout, p.b.layout, bool(p.bias), p.calls) for p in workload.products} == {
        (6, 16, 8): ("row", "column", True, 2),
        (6, 8, 16): ("row", "row", False, 2),
        (16, 8, 6): ("column", "row", False, 2),
    }


def test_products_are_seen_below_autocast_subclasses_and_composites_and_in_any_thread(tmp_path):
    def run():
        with torch.inference_mode(), torch.autocast("cpu"):
            F.linear(ones(2, 3), ones(4, 3), ones(4))
        with torch.no_grad():
            torch.einsum("bij,bjk->bik", ones(2, 3, 4), ones(2, 4, 5))
        TwoTensor(ones(6, 6), ones(6, 6)) @ ones(6, 6)
        thread = threading.Thread(target=lambda: ones(7, 7) @ ones(7, 7))
        thread.start()
        thread.join()
        ones(8, 8, device="meta") @ ones(8, 8, device="meta")
        ones(0, 9) @ ones(9, 9)
        with pytest.raises(RuntimeError, match="cannot be multiplied"):
            ones(2, 3) @ ones(4, 5)

    assert brief(captured(tmp_path, run)) == {
        "addmm 2x4x3 bfloat16": 1,
        "bmm 3x5x4 float32": 1,
        "mm 6x6x6 float32": 2,
        "mm 7x7x7 float32": 1,
    }


def test_a_view_keeps_its_alignment_and_a_flag_marks_only_what_it_affects(tmp_path):
    def run():
        with applied([(torch.backends.mkldnn.matmul, "fp32_precision", "bf16")]):
            ones(4, 10)[:, 1:5] @ ones(1).expand(4, 8)
            ones(2, 2).double() @ ones(2, 2).double()

    narrow, double = captured(tmp_path, run).products
    assert narrow.tensors == (
        Tensor("self", "float32", (4, 4), (10, 1), alignment=4),
        Tensor("mat2", "float32", (4, 8), (0, 0)),
    )
    assert (narrow.flags, double.flags) == (Flags(fp32_precision="bf16"), Flags())


def test_group_sizes_are_kept_up_to_a_limit_and_every_call_is_counted(tmp_path):
    rows, experts = ones(64, 8).bfloat16(), ones(3, 8, 8).bfloat16()

    def run():
        for first in range(60):
            torch._grouped_mm(rows, experts, offsets(first, first, 64))

    products = captured(tmp_path, run).products
    assert (len(products), sum(product.calls for product in products)) == (MOST_SPLITS, 60)
    assert {(0, 0, 64), (5, 0, 59)} <= {product.group_sizes for product in products}


def test_a_custom_operator_that_takes_no_tensor_is_not_missed(tmp_path):
    library = torch.library.Library("asks", "DEF")
    for schema in ("version(int part) -> int", "count(*, Tensor[] parts) -> int"):
        library.impl(library.define(schema), lambda *_, **__: 1, "CompositeExplicitAutograd")

    def run():
        torch.ops.asks.version(0), torch.ops.asks.count(parts=[ones(2)]), ones(3, 3) @ ones(3, 3)

    assert left_out(captured(tmp_path, run)) == {"asks::count": ("custom operator", 1)}


def test_what_cannot_be_replayed_is_listed(tmp_path):
    library = torch.library.Library("mine", "DEF")
    library.define("square(Tensor a) -> Tensor")
    library.impl("square", lambda a: a @ a, "CPU")
    heads = ones(1, 2, 8, 16)

    def run():
        torch.ops.mine.square(ones(3, 3)), torch.ops.mine.square.default(ones(3, 3))
        F.scaled_dot_product_attention(heads, heads, heads)
        F.conv2d(heads, ones(3, 2, 3, 3))

    expected = {
        "mine::square": ("custom operator", 2),
        "aten::_scaled_dot_product_flash_attention_for_cpu": ("fused attention", 1),
        "aten::convolution": ("convolution", 1),
    }
    workload, trace = captured(tmp_path, run), traced(tmp_path, run)
    assert left_out(workload) == expected
    assert expected.items() < left_out(trace).items()
    assert brief(workload) == brief(trace) == {"mm 3x3x3 float32": 2}
    sparse = captured(tmp_path, lambda: (run(), ones(3, 3).to_sparse() @ ones(3, 3)))
    assert left_out(sparse)["aten::mm"] == ("sparse or nested operands", 1)


def test_a_compiled_model_runs_eagerly_only_inside_the_block(tmp_path):
    graphs = []
    model = torch.compile(torch.nn.Linear(3, 4), backend=lambda graph, _: graphs.append(1) or graph)
    assert brief(captured(tmp_path, lambda: model(ones(2, 3)))) == {"addmm 2x4x3 float32": 1}
    assert not graphs
    model(ones(2, 3))
    assert graphs


def test_a_tensor_that_torch_cond_closes_over_still_gets_its_gradient(tmp_path):
    weight = ones(3, 3, requires_grad=True)

    def step():
        rows = ones(2, 3, requires_grad=True)
        torch.cond(rows.sum() > 0, lambda x: x @ weight, lambda x: x * 2, (rows,)).sum().backward()

    assert "mm 3x3x2 float32" in brief(captured(tmp_path, step))
    assert weight.grad.tolist() == [[2] * 3] * 3


def test_a_block_that_raises_keeps_its_products_and_an_empty_one_keeps_the_file(tmp_path, capsys):
    path = tmp_path / "step.json"
    with pytest.raises(ZeroDivisionError), gemmbench.capture(path):
        ones(2, 3) @ ones(3, 4)
        assert brief(read_workload([str(path)])) == {"mm 2x4x3 float32": 1}  # in case of a kill
        raise ZeroDivisionError
    with gemmbench.capture(path):
        ones(2) + 1
    ones(5, 5) @ ones(5, 5)
    assert "ran no matrix product" in capsys.readouterr().err
    workload = read_workload([str(path)])
    assert brief(workload) == {"mm 2x4x3 float32": 1}
    assert workload.notes == ("The capture ended early, with ZeroDivisionError.",)
    with pytest.raises(UsageError, match="is a folder"), gemmbench.capture(tmp_path):
        pytest.fail("the block ran")


def test_ranks_share_a_file_and_a_second_launch_replaces_the_first(tmp_path, monkeypatch):
    def launch(size):
        monkeypatch.setenv("WORLD_SIZE", str(size))
        for rank in range(size):
            monkeypatch.setenv("RANK", str(rank))
            workload = captured(tmp_path, lambda: ones(2, 2) @ ones(2, 2))
        return workload.products[0].calls

    assert [launch(3), launch(3), launch(2), launch(1)] == [3, 3, 2, 1]


def test_the_file_has_a_version_and_no_values(tmp_path):
    captured(tmp_path, lambda: torch.full((2, 2), 31337.0) @ ones(2, 2))
    text = (tmp_path / "captured.json").read_text()
    assert json.loads(text)["format"] == 1
    assert "31337" not in text
