"""`gemmbench check`: is each kernel as accurate as it claims, on this stack?"""

import os
from dataclasses import replace

from gemmbench.judge.sanitizer import with_sanitizer
from gemmbench.model.layout import Layout
from gemmbench.model.measurement import Measurement
from gemmbench.model.problem import INDEX_LIMIT
from gemmbench.report.check import CheckResult
from gemmbench.stacks import sources
from gemmbench.stacks.stack import PRECISION_VARIABLES
from gemmbench.support.progress import say
from gemmbench.worker import protocol
from gemmbench.workflows.all_configs import judge_configs, with_configs
from gemmbench.workflows.request import Request

_SANITIZER_SECONDS = 600  # for a call, which it can slow a hundredfold


def check(
    request: Request,
    *,
    huge: bool = False,
    all_configs: bool = False,
    once: dict[str, Layout] | None = None,
) -> CheckResult:
    warnings = [
        f"{name}={os.environ[name]} is set, and changes precision silently: {effect}."
        for name, effect in PRECISION_VARIABLES.items()
        if name in os.environ
    ]
    hidden = sources.hidden_by_installed(request.kernels_file) if request.kernels_file else {}
    warnings += [
        f"{copy} is installed, and is used in place of {own}." for own, copy in hidden.items()
    ]
    for warning in warnings:
        say(f"Warning: {warning}")
    with request.runner() as runner:
        cases, coverage = request.cases(runner.specs), request.coverage(runner.specs)
        if once is not None:
            runner.compile(cases)
            called = [runner.ask(c, protocol.CallOnce(c.problem, once)).as_of(c) for c in cases]
            return CheckResult(runner.loaded, warnings, called, {}, coverage)
        measurements = runner.probe_and_measure(cases, index_limit=INDEX_LIMIT if huge else None)
        if request.chosen_device == "cuda":
            measurements = [_with_sanitizer(m, request) for m in measurements]
        configs = judge_configs(runner, cases) if all_configs else {}
        measurements = [with_configs(m, configs.get(m.kernel, [])) for m in measurements]
        return CheckResult(runner.loaded, warnings, measurements, configs, coverage)


def _with_sanitizer(m: Measurement, request: Request) -> Measurement:
    command = ["gemmbench", "check"]
    command += ["--kernels", str(request.kernels_file)] if request.kernels_file else []
    command += m.workload
    command += [f"--point={point}" for point in request.points]
    command += [f"-k={m.kernel}/", "--shapes", m.failed_shape or str(m.shape)]
    command += [f"--timeout={_SANITIZER_SECONDS}", f"--once={m.failed_layouts}".rstrip("=")]
    return replace(m, reason=with_sanitizer(m, command))
