"""Scores the judge and torch.testing.assert_close on the same kernels.

python -m tests.judge.score [SEEDS]
"""

import multiprocessing
import sys

import torch

from gemmbench.judge.sequence import probe_kernel
from gemmbench.judge.staging import tensors_of
from gemmbench.judge.under_test import KernelUnderTest
from gemmbench.model.problem import DEFAULT_PROBLEMS
from gemmbench.stacks.machine import cores, cpu_name
from gemmbench.timing.measure import measure_case
from tests.judge import correct, planted, planted_calls, planted_paths  # noqa: F401  (adds to PLANTED)

TOLERANCES = {"assert_close": {}, "assert_close, 1e-2": {"rtol": 1e-2, "atol": 1e-2}}


def under_test(kernel, seed, device="cpu"):
    planted.memory.clear()
    return KernelUnderTest(kernel, device, seed)


def problems_of(tested):
    return [p for p in DEFAULT_PROBLEMS["cpu"] if not tested.spec.why_not(p.shape, tested.device)]


def judged(kernel, seed, device="cpu"):
    """The first failure that `gemmbench check` would find, or a pass."""
    tested = under_test(kernel, seed, device)
    outcome = probe_kernel(tested, planted.INDEX_LIMIT)
    for problem in problems_of(tested):
        if not outcome.wrong:
            # One case is timed, which shows what a kernel does only then.
            outcome = measure_case(tested, problem, effort=problem == problems_of(tested)[-1])
    return outcome


def close(kernel, seed, tolerances):
    """On the same problems, against the same float64 reference."""
    tested = under_test(kernel, seed)
    for problem in problems_of(tested):
        trial = tested.random_trial(problem)
        placed = tested.stage(trial, 0)
        arguments, out = tested.prepare(trial, placed)
        result = kernel.run(arguments, out and out.tensor.zero_())
        result = kernel.finished(arguments[-1] if result is None else result, tensors_of(placed))
        result = result[0] if isinstance(result, tuple) else result
        due = trial.expected.value.to(tested.operation.output.dtype)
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
