"""`gemmbench prepare` and `gemmbench list`: what can be done with no GPU and nothing measured."""

import tempfile
from pathlib import Path

from gemmbench.judge.memory import why_too_large
from gemmbench.report import terminal
from gemmbench.stacks import index, lines
from gemmbench.stacks.builds import Build, nvcc_version
from gemmbench.stacks.cache import cache_dir
from gemmbench.stacks.install import stack_with
from gemmbench.stacks.machine import find_gpu
from gemmbench.stacks.releases import Releases
from gemmbench.stacks.stack import Stack
from gemmbench.support.errors import Unavailable, UsageError
from gemmbench.support.progress import plain
from gemmbench.worker import precompile
from gemmbench.worker.listing import list_specs
from gemmbench.workflows.request import Request


def prepare(request: Request, span: str, arch: int | None, python: str | None) -> int:
    gpu = find_gpu()
    arch = arch or (gpu and gpu.arch)
    with tempfile.TemporaryDirectory() as scratch:
        points = Releases(Path(scratch)).resolve(span, refresh=True)
    compiled = [point for point in points if point.line in ("cutlass", "torch")]
    if compiled and not arch:
        raise UsageError("There is no GPU here, so name the host's with --arch, such as sm90.")
    if compiled and nvcc_version() is None:
        raise UsageError("Building needs nvcc, on PATH or under CUDA_HOME.")
    cases = request.cases(list_specs(None))
    builds: list[Build] = []
    problems = []
    for point in points:
        try:
            # Even one that is installed here, since the host may not have it.
            if python or lines.get(point.line).own_environment:
                index.download(point, python)
            else:
                index.wheel_of(point)
            if point in compiled and arch:
                stack = stack_with([point]) if point.line == "cutlass" else Stack((point,))
                affected = [c for c in cases if c.spec.may_use(*lines.get(point.line).affects)]
                builds += precompile.builds_for(affected, stack, arch)
        except Unavailable as reason:
            problems.append(f"Not prepared: {point}: {reason}")
    failures = precompile.build_all(list(dict.fromkeys(builds)))
    for line in (*problems, *map(str, failures)):
        print(plain(line))
    print(f"Copy wheels/ and builds/ from {cache_dir()} into the host's cache folder.")
    return 1 if failures else 3 if problems else 0


def list_cases(request: Request) -> int:
    device = request.chosen_device
    rows = [["case", "claims", *(["calls"] if request.counts else []), f"on {device}"]]
    for case in request.cases(list_specs(request.kernels_file)):
        shape = case.problem.shape
        reason = case.spec.why_not(shape, device) or why_too_large(shape, device)
        calls = [str(request.counts.get(case.problem, ""))] if request.counts else []
        rows.append(
            [case.name, case.spec.claim, *calls, f"skipped: {reason}" if reason else "runs"]
        )
    print(plain(terminal.table(rows)))
    return 0
