"""What torch's profiler sees of a program's products, and of their replays."""

import json
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import torch
from torch.profiler import ProfilerActivity, profile

import gemmbench
from gemmbench.backends.replay.kernel import replay_of
from gemmbench.judge.under_test import KernelUnderTest
from gemmbench.model.product import OPERATORS
from gemmbench.workflows.workload_cases import GivenWorkload
from gemmbench.workloads.reading import read_workload

ARGUMENTS = ("Input type", "Input Dims", "Input Strides", "Concrete Inputs")


class Profile(NamedTuple):
    calls: Counter  # of each operator, with its arguments and all that it launched on a GPU
    seconds: float  # of those launches


def profiled(run, device):
    activities = [ProfilerActivity.CPU, *[ProfilerActivity.CUDA] * (device == "cuda")]
    with profile(activities=activities, record_shapes=True) as profiler:
        run()
        if device == "cuda":
            torch.cuda.synchronize()
    with tempfile.TemporaryDirectory() as folder:
        profiler.export_chrome_trace(f"{folder}/trace.json")
        events = json.loads(Path(folder, "trace.json").read_bytes())["traceEvents"]
    operators = [e for e in events if e.get("cat") == "cpu_op"]
    operators.sort(key=lambda e: (e["tid"], e["ts"], -e["dur"]))
    products, owners = [], {}
    for event in operators:
        last = products[-1] if products else {"tid": None}
        if last["tid"] != event["tid"] or event["ts"] >= last["ts"] + last["dur"]:
            if event["name"].removeprefix("aten::") not in OPERATORS:
                continue
            products.append(event | {"launches": []})
        owners[event["args"]["External id"]] = products[-1]
    seconds = 0
    for event in sorted((e for e in events if e.get("cat") == "kernel"), key=lambda e: e["ts"]):
        if owner := owners.get(event["args"]["External id"]):
            owner["launches"].append((event["name"], *event["args"]["grid"]))
            seconds += event["dur"] / 1e6
    calls = (
        (e["name"], *(str(e["args"].get(key)) for key in ARGUMENTS), tuple(e["launches"]))
        for e in products
        if not any(dims and 0 in dims for dims in e["args"]["Input Dims"])
    )
    return Profile(Counter(calls), seconds)


def recorded(run, path, device):
    """The cases that replay what `run` multiplies."""
    with gemmbench.capture(path):
        run()
    return GivenWorkload(read_workload([str(path)], device=device)).cases(device, (), None)


def under_test(case, device):
    return KernelUnderTest(replay_of(case.spec), device)


def timed_call(case, device):
    """The call that the timer makes, on the inputs that it makes it on."""
    tested = under_test(case, device)
    trial = tested.random_trial(case.problem)
    arguments, out = tested.prepare(trial, tested.stage(trial, None))
    return lambda: tested.kernel.run(arguments, out and out.tensor)


def replayed(cases, device):
    """Each case as often as the program made it."""
    calls = [(timed_call(case, device), case.calls) for case in cases]
    return profiled(lambda: [call() for call, count in calls for _ in range(count)], device)
