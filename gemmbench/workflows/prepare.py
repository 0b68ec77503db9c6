"""`gemmbench prepare` and `gemmbench list`: what can be done with no GPU and nothing measured."""

from gemmbench.judge.memory import why_too_large
from gemmbench.model.setting_up import CaseList, ListedCase, Preparation
from gemmbench.stacks import lines
from gemmbench.stacks.builds import Build, nvcc_version
from gemmbench.stacks.cache import cache_dir
from gemmbench.stacks.install import fetch_for_another_host, stack_with
from gemmbench.stacks.machine import find_gpu
from gemmbench.stacks.stack import Stack
from gemmbench.support.errors import Unavailable, UsageError
from gemmbench.support.progress import say
from gemmbench.worker import precompile
from gemmbench.worker.listing import list_specs
from gemmbench.workflows.config import holds_a_suite, load_config
from gemmbench.workflows.context import scratch_catalog
from gemmbench.workflows.request import Request


def prepare(request: Request, span: str, arch: int | None, python: str | None) -> Preparation:
    gpu = find_gpu()
    arch = arch or (gpu and gpu.arch)
    catalog = scratch_catalog(load_config() if holds_a_suite() else None, request)
    points = catalog.resolve(span)
    if any(point.commit for point in points):
        raise UsageError(f"prepare takes releases, and {span} names commits.")
    for sentence in catalog.releases.unseen().values():
        say(sentence)
    compiled = [point for point in points if _needs_builds(lines.get(point.line))]
    if compiled and not arch:
        raise UsageError("There is no GPU here, so name the host's with --arch, such as sm90.")
    if compiled and nvcc_version() is None:
        raise UsageError("Building needs nvcc, on PATH or under CUDA_HOME.")
    cases = request.cases(list_specs(None))
    builds: list[Build] = []
    unavailable = {}
    for point in points:
        line = lines.get(point.line)
        try:
            fetch_for_another_host(point, python)
            if point in compiled and arch:
                stack = Stack((point,)) if line.large else stack_with([point])
                affected = [c for c in cases if c.spec.may_use(*line.affects)]
                # Which tile a shape gets depends on the host's GPU, and the probes reach them all.
                every = precompile.with_every_tile(affected, arch)
                tiled = [case for case in every if case.tile is not None]
                builds += precompile.builds_for(tiled, stack, arch, probed=False)
        except Unavailable as reason:
            unavailable[point] = str(reason)
    failures = precompile.build_all(list(dict.fromkeys(builds)))
    return Preparation(cache_dir(), unavailable, list(map(str, failures)))


def _needs_builds(line: lines.Line) -> bool:
    """nvcc builds kernels against a line's headers, and the control that stands in for torch's."""
    return bool(line.header_folders) or line.rules_out_torch_control


def list_cases(request: Request) -> CaseList:
    device, listed = request.chosen_device, []
    specs = list_specs(request.kernels_file)
    for case in request.cases(specs):
        reason = case.why_not(device) or why_too_large(case.spec, case.problem.shape, device)
        listed.append(ListedCase(case, reason))
    return CaseList(device, listed, request.coverage(specs))
