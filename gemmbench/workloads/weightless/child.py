"""The child process: runs a model, and answers in its working folder."""

import functools
import json
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
import transformers

from gemmbench.model.product import LeftOut, Workload
from gemmbench.support.errors import UsageError
from gemmbench.support.processes import die_with_parent
from gemmbench.support.progress import plain
from gemmbench.workloads.recording.tally import Tally
from gemmbench.workloads.weightless.building import build, model_inputs, read_config, stored_dtype
from gemmbench.workloads.weightless.placeholders import Placeholders
from gemmbench.workloads.workload_file import write_workload


def main() -> None:
    die_with_parent()
    request = json.loads(Path("request.json").read_text())
    try:
        write_workload(Path("workload.json"), run_model(**request))
    except UsageError as error:
        Path("refusal.txt").write_text(plain(str(error)), errors="replace")
    os._exit(0)  # unloading torch takes a second


def run_model(
    config: dict[str, Any],
    tokens: Sequence[int],
    *,
    train: bool,
    device: str,
    quantised: bool = False,
) -> Workload:
    try:
        workload = _run_whole_or_text(read_config(config), tokens, train=train, device=device)
    except UsageError:
        raise
    except Exception as error:  # a model's code may raise anything at a config that it cannot take
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise UsageError(
            f"transformers {transformers.__version__} could not run this "
            f"{config.get('model_type')!r:.60} model without its weights ({cause:.300}). "
            "Record a real run with `gemmbench capture`."
        ) from None
    notes = list(workload.notes)
    if any(product.group_sizes for product in workload.products):
        notes.append("Tokens are spread evenly among the experts.")
    if quantised:
        notes.append("Its quantization_config is not applied: capture a real run for that.")
    return replace(workload, notes=tuple(notes))


def _run_whole_or_text(config: Any, tokens: Sequence[int], *, train: bool, device: str) -> Workload:
    """Some multimodal models run only on their processor's output. Their text still can."""
    run = functools.partial(
        _run, dtype=stored_dtype(config), tokens=tokens, train=train, device=device
    )
    try:
        return run(config)
    except Exception as error:
        text = config.get_text_config()
        if type(text) is type(config):
            raise
        try:
            workload = run(text)
        except Exception:
            raise error from None
    rest = LeftOut(f"all of {config.model_type} but its text model", "needs other inputs", 1)
    return replace(workload, left_out=(rest, *workload.left_out))


def _run(
    config: Any, *, dtype: torch.dtype | None, tokens: Sequence[int], train: bool, device: str
) -> Workload:
    with Placeholders(Tally(), device):  # what a constructor multiplies is no part of a pass
        model = build(config, dtype)
    tally, ran = Tally(), _note_modules_that_run(model)
    with Placeholders(tally, device), torch.set_grad_enabled(train):
        for count in tokens:
            _one_pass(model, model_inputs(model, count), train=train)
    workload = tally.workload()
    if not workload.products:
        raise UsageError(f"{type(model).__name__} ran no matrix product that can be replayed.")
    idle = [LeftOut(name, "not run on this input", 1) for name in _idle_parts(model, ran)]
    passes = "a forward and a backward pass" if train else "a forward pass"
    note = (
        f"{type(model).__name__} in {str(model.dtype).removeprefix('torch.')}, as transformers "
        f"{transformers.__version__} runs it: {passes} for --tokens {','.join(map(str, tokens))}."
    )
    return Workload(workload.products, (*workload.left_out, *idle), "model", (note,))


def _one_pass(model: Any, inputs: dict[str, Any], *, train: bool) -> None:
    outputs = model(**inputs)
    if not train:
        return
    values = [outputs["logits"]] if "logits" in outputs else outputs.values()
    ends = [value for value in values if torch.is_tensor(value) and value.requires_grad]
    # Dense, as a loss's gradient is. That of a plain sum would have strides of 0.
    torch.autograd.backward(ends, [end.new_empty(end.shape) for end in ends])


def _note_modules_that_run(model: torch.nn.Module) -> set[torch.nn.Module]:
    ran: set[torch.nn.Module] = set()
    for module in model.modules():
        module.register_forward_pre_hook(lambda module, inputs: ran.add(module))
    return ran


def _idle_parts(module: torch.nn.Module, ran: set[torch.nn.Module], prefix: str = "") -> list[str]:
    """Such as a vision tower. Single layers are not among them: some are used by their weights."""
    idle = []
    for name, child in module.named_children():
        if isinstance(child, torch.nn.ModuleList):
            continue
        if not ran.isdisjoint(child.modules()):
            idle += _idle_parts(child, ran, f"{prefix}{name}.")
        elif any(isinstance(inner, torch.nn.Linear) for inner in list(child.modules())[1:]):
            idle.append(prefix + name)
    return idle
