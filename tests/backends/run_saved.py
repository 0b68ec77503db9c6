"""Runs each kernel on the inputs in its folder, and saves the output there. Run as a script.

`kernels` goes through gemmbench, and `reproducers` runs each reproduce.py with none to import.
"""

import json
import os
import runpy
import site
import sys
from pathlib import Path

import torch


def kernel_output(folder, inputs, out, packed, library):
    from gemmbench.backends import registry

    kernel = registry.builtin()[folder.name]
    arguments = inputs if packed else kernel.prepared(inputs)
    return kernel.run(arguments, out if kernel.takes_out(arguments) else None)


def reproducer_output(folder, inputs, out, packed, library):
    sys.modules["gemmbench"] = None
    sys.path[0], sys.argv[1:] = str(folder), [library] if library else []
    for beside in folder.glob("*.py"):  # so that no script leans on another's files
        sys.modules.pop(beside.stem, None)
    script = runpy.run_path(str(folder / "reproduce.py"))
    result = script["bind"](*inputs, out=out)().clone()
    assert script["main"]() == 0
    return result


if __name__ == "__main__":
    way, jobs = sys.argv[1], json.loads(sys.argv[2])
    for folder in filter(None, os.environ["PYTHONPATH"].split(os.pathsep)):
        site.addsitedir(folder)  # CuTe DSL is found through a .pth file
    for job in jobs:
        folder = Path(job.pop("folder"))
        print(folder.name, flush=True)
        saved = torch.load(folder / "inputs.pt", weights_only=True)
        out = saved.get("out", torch.full_like(saved["expected"], torch.nan).to(saved["dtype"]))
        output_of = {"kernels": kernel_output, "reproducers": reproducer_output}[way]
        torch.save(output_of(folder, saved["inputs"], out, **job).cpu(), folder / f"{way}.pt")
