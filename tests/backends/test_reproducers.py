import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from gemmbench.backends import registry, tiles
from gemmbench.model.measurement import Case
from gemmbench.model.problem import Problem
from gemmbench.stacks.builds import Target
from gemmbench.stacks.install import stack_with
from gemmbench.stacks.lines import parse_point
from gemmbench.stacks.machine import find_gpu
from gemmbench.stacks.stack import Stack
from gemmbench.support.errors import Unsupported
from gemmbench.worker.client import Options
from gemmbench.worker.runner import Runner
from gemmbench.workflows.bisect.evidence import write_script
from tests.conftest import ROOT

# No two sizes are alike, so that a script cannot swap them unseen.
PROBLEM = Problem.parse("128x256x512")
# The known cases have shapes of their own, and are more than one call of their library.
ORDINARY = {name: kernel for name, kernel in registry.builtin().items() if not kernel.spec.shapes}


def differing_reproducers(folder, stack, device, target=None):
    """The kernels whose reproducer does not give the kernel's own bits."""
    kernels = {name: k for name, k in ORDINARY.items() if device in k.spec.devices}
    assert kernels
    cases = {name: Case(k.spec, k.spec.problem_for(PROBLEM)) for name, k in kernels.items()}
    jobs = []
    with Runner(stack, Options(device)) as runner:
        runner.compile(list(cases.values()), probed=False)
        for name, kernel in kernels.items():
            tile = tiles.choose(name, target.arch, *PROBLEM.shape) if target else {}
            script = registry.reproducer(name, tile, target)
            write_script(folder / name, script, error_limit=None, seconds_limit=60)
            case, inputs = cases[name], folder / name / "inputs.pt"
            saved = runner.export(case, inputs, packed=script.packed, wrong=False, shrink=False)
            if saved.status == "skipped" and "Blackwell" in saved.reason:
                del cases[name]
                continue
            assert inputs.exists(), (name, saved)
            library = kernel.build and str(kernel.build(target, tile).ensure())
            jobs.append({"folder": str(folder / name), "packed": script.packed, "library": library})
    variables = stack.environment(device)
    variables["PYTHONPATH"] = f"{ROOT}:{variables['PYTHONPATH']}"
    helper, ways = Path(__file__).with_name("run_saved.py"), ("kernels", "reproducers")
    # In two processes, since torch refuses a mixture of its old and new precision switches.
    runs = [
        subprocess.Popen([sys.executable, helper, way, json.dumps(jobs)], env=variables)
        for way in ways
    ]
    assert [run.wait() for run in runs] == [0, 0]
    outputs = {name: [torch.load(folder / name / f"{way}.pt") for way in ways] for name in cases}
    return [name for name, (own, written) in outputs.items() if not torch.equal(own, written)]


def test_on_a_cpu_each_reproducer_gives_its_kernels_bits(tmp_path):
    assert differing_reproducers(tmp_path, Stack(), "cpu") == []


@pytest.mark.gpu
@pytest.mark.skipif(not find_gpu() or find_gpu().arch != 90, reason="needs an sm90 GPU")
def test_on_a_gpu_each_reproducer_gives_its_kernels_bits(tmp_path):
    stack = stack_with(map(parse_point, ["cutlass-4.2.0", "cutlass-dsl-4.3.5"]))
    assert differing_reproducers(tmp_path, stack, "cuda", Target(90, stack.cutlass)) == []


@pytest.mark.index
def test_every_ordinary_kernel_is_written_out_without_gemmbench():
    target = Target(90, stack_with([parse_point("cutlass-4.2.0")]).cutlass)
    for name in ORDINARY:
        script = registry.reproducer(name, tiles.choose(name, 90, 128, 128), target)
        for file, text in {"reproduce.py": script.code, **script.files}.items():
            if file.endswith(".py"):
                compile(text, f"{name}/{file}", "exec")
                assert "gemmbench" not in text


def test_a_kernel_with_no_reproducer_says_so():
    with pytest.raises(Unsupported, match="known-torch-tf32-on has no reproducer"):
        registry.reproducer("known-torch-tf32-on", {}, None)
