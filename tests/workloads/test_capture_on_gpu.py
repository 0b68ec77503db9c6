import json

import pytest
import torch

from gemmbench.backends.torch.flags import applied
from gemmbench.model.product import Flags
from tests.workloads.recorded import brief, calls, captured, traced

pytestmark = pytest.mark.gpu


def test_a_llama_step_is_the_same_captured_traced_and_without_weights(tmp_path):
    transformers = pytest.importorskip("transformers")
    from gemmbench.workloads.weightless.child import run_model

    sizes = {"hidden_size": 1024, "intermediate_size": 2816, "num_hidden_layers": 2}
    config = transformers.LlamaConfig(**sizes, num_attention_heads=16, torch_dtype="bfloat16")
    with torch.device("cuda"):
        model = transformers.AutoModelForCausalLM.from_config(config)
        ids = torch.arange(1024)[None]

    def step():
        model(ids, labels=ids).loss.backward()

    workload, trace = captured(tmp_path, step), traced(tmp_path, step)
    weightless = run_model(json.loads(config.to_json_string()), [1024], train=True, device="cuda")
    assert calls(workload) == calls(trace) == calls(weightless)
    assert all(product.launches for product in trace.products)
    assert any(row.reason == "fused attention" and row.share for row in trace.left_out)


def test_each_flag_is_recorded_for_the_dtype_that_reads_it(tmp_path):
    square, matmul = torch.ones(64, 64, device="cuda"), torch.backends.cuda.matmul
    settings = [(matmul, "fp32_precision", "tf32")]
    settings += [(matmul, "allow_bf16_reduced_precision_reduction", False)]
    operands = (square, square.half(), square.bfloat16())
    with applied(settings):
        workload = captured(tmp_path, lambda: [operand @ operand for operand in operands])
    assert {product.a.dtype: product.flags for product in workload.products} == {
        "float32": Flags(fp32_precision="tf32"),
        "float16": Flags(),
        "bfloat16": Flags(reduced_precision_reduction=False),
    }


def test_a_cuda_graph_counts_once_for_each_replay(tmp_path):
    square = torch.ones(64, 64, device="cuda")
    square @ square  # cuBLAS cannot start inside a graph

    def run():
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            square @ square
        for _ in range(5):
            graph.replay()

    assert brief(captured(tmp_path, run)) == {"mm 64x64x64 float32": 5}
