"""Scores the judge and torch.testing.assert_close on the same kernels.

python -m tests.judge.score [SEEDS]
"""

import multiprocessing
import sys

import torch

from gemmbench.formats.operands import torch_dtype
from gemmbench.judge.sequence import judge_case, probe_kernel
from gemmbench.judge.under_test import KernelUnderTest
from gemmbench.model.measurement import Measurement
from gemmbench.model.problem import DEFAULT_PROBLEMS
from gemmbench.stacks.machine import cores, cpu_name
from tests.judge import correct, planted, planted_paths  # noqa: F401  (adds to PLANTED)

TOLERANCES = {"assert_close": {}, "assert_close, 1e-2": {"rtol": 1e-2, "atol": 1e-2}}


def subject_of(kernel, seed, device="cpu"):
    planted.memory.clear()
    return KernelUnderTest(kernel, device, seed)


def problems_of(subject):
    return [p for p in DEFAULT_PROBLEMS["cpu"] if not subject.spec.why_not(p.shape, subject.device)]


def judged(kernel, seed, device="cpu"):
    """The first failure that `gemmbench check` would find, or a pass."""
    subject = subject_of(kernel, seed, device)
    outcome = probe_kernel(subject, planted.INDEX_LIMIT)
    for problem in problems_of(subject):
        if not outcome.wrong:
            judge_case(subject, problem, outcome := Measurement(), thorough=True)
    return outcome


def close(kernel, seed, tolerances):
    """On the same problems, against the same float64 reference."""
    subject = subject_of(kernel, seed)
    for problem in problems_of(subject):
        trial = subject.random_trial(problem)
        operands = [placed.tensor for placed in subject.stage(trial, 0)]
        result = kernel.run(kernel.prepared(operands), subject.output(trial, 0).tensor)
        due = trial.expected.value.to(torch_dtype(kernel.spec.out_dtype))
        try:
            torch.testing.assert_close(result, due, **tolerances)
        except AssertionError:
            return False
    return True


def rejections(job):
    name, seed = job
    torch.set_num_threads(1)
    fault = planted.PLANTED.get(name)
    kernel = fault.kernel if fault else correct.CORRECT[name]
    outcome = judged(kernel, seed)
    rejected = (
        outcome.fault == fault.kind and fault.says in outcome.reason if fault else outcome.wrong
    )
    if rejected != bool(fault):
        print(
            f"{name}, seed {seed}: {outcome.status} [{outcome.fault}] {outcome.reason}", flush=True
        )
    return rejected, *(not close(kernel, seed, tolerances) for tolerances in TOLERANCES.values())


def main(seeds):
    print(f"{cpu_name()}, torch {torch.__version__}, {seeds} seeds")
    with multiprocessing.get_context("spawn").Pool(cores()) as pool:
        for title, names in (("faults caught", planted.PLANTED), ("false alarms", correct.CORRECT)):
            rows = pool.map(
                rejections, [(name, seed) for name in names for seed in range(seeds)], 1
            )
            for judge, column in zip(
                ("gemmbench", *TOLERANCES), zip(*rows, strict=True), strict=True
            ):
                print(f"{judge}: {title}: {sum(column)} of {len(rows)} ({len(names)} kernels)")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20)
