"""Steps of real models. On a GPU, this prints their GEMM time beside gemmbench's total:

python -m tests.backends.replay.steps
"""

import statistics
import tempfile
from pathlib import Path

import torch
import transformers

from gemmbench.stacks.stack import Stack
from gemmbench.verdicts.totals import total_of
from gemmbench.worker.client import Options
from gemmbench.worker.runner import Runner
from tests.backends.replay.profiles import profiled, recorded, replayed, timed_call

SIZES = {
    "cpu": {"hidden_size": 64, "intermediate_size": 96, "vocab_size": 160, "num_hidden_layers": 1},
    "cuda": {"hidden_size": 2048, "intermediate_size": 5632, "vocab_size": 32000},
}
TOKENS = {"cpu": (2, 12), "cuda": (2, 1024)}


def _model(kind, device, **options):
    sizes = {"num_hidden_layers": 4, "num_attention_heads": 16, "num_key_value_heads": 8}
    config = transformers.AutoConfig.for_model(kind, **sizes | SIZES[device])
    torch.manual_seed(0)
    with torch.device(device):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype="bfloat16", **options)
    return model, torch.randint(config.vocab_size, TOKENS[device], device=device)


def llama_training(device):
    model, tokens = _model("llama", device)

    def step():
        model.zero_grad()
        model(tokens, labels=tokens).loss.backward()

    return step


def mixtral_forward(device, experts="grouped_mm", attention="sdpa"):
    model, tokens = _model(
        "mixtral", device, experts_implementation=experts, attn_implementation=attention
    )
    return torch.no_grad()(lambda: model.eval()(tokens))


def eager_mixtral_forward(device):
    """A product for each expert, and attention as batched products."""
    return mixtral_forward(device, "eager", "eager")


STEPS = (llama_training, mixtral_forward, eager_mixtral_forward)


def _warm_seconds(call, repeats=10):
    """On the same tensors again and again, so that what fits in L2 stays there."""
    graph = torch.cuda.CUDAGraph()
    call()
    with torch.cuda.graph(graph):
        for _ in range(repeats):
            call()
    samples = []
    for _ in range(5):
        began, ended = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        began.record()
        graph.replay()
        ended.record()
        ended.synchronize()
        samples.append(began.elapsed_time(ended) / 1e3 / repeats)
    return statistics.median(samples)


def _totals(make, runner, folder):
    step = make("cuda")
    cases = recorded(step, folder / "step.json", "cuda")
    step()
    seen = profiled(step, "cuda")
    same = replayed(cases, "cuda").calls == seen.calls
    profiler = statistics.median(
        [seen.seconds, *(profiled(step, "cuda").seconds for _ in range(2))]
    )
    warm = sum(case.calls * _warm_seconds(timed_call(case, "cuda")) for case in cases)
    cold, timed = total_of(runner.measure(cases))
    return (
        f"{make.__name__}: {timed} of {len(cases)} products, in {seen.calls.total()} calls, launch "
        f"{'the same' if same else 'OTHER'} kernels. The profiler saw {profiler * 1e3:.2f} ms. "
        f"The total is {cold * 1e3:.2f} ms ({cold / profiler - 1:+.1%}), and "
        f"{warm * 1e3:.2f} ms ({warm / profiler - 1:+.1%}) with warm caches."
    )


if __name__ == "__main__":
    with Runner(Stack(), Options("cuda")) as runner, tempfile.TemporaryDirectory() as scratch:
        for make in STEPS:
            print(_totals(make, runner, Path(scratch)), flush=True)
