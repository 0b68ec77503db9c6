"""Scores the judge and torch.testing.assert_close on the same kernels.

python -m tests.judge.score [--seeds FIRST END] [NAME ...]
"""

import argparse
import multiprocessing

import torch

from gemmbench.judge.sequence import probe_kernel
from gemmbench.judge.staging import tensors_of
from gemmbench.judge.under_test import KernelUnderTest
from gemmbench.stacks.machine import cores, cpu_name
from gemmbench.timing.measure import measure_case
from tests.judge import (  # noqa: F401  (they add to PLANTED)
    correct,
    declared,
    planted,
    planted_calls,
    planted_formats,
    planted_operations,
    planted_paths,
)

RIGHT = correct.CORRECT | declared.TWINS
TOLERANCES = {"assert_close": {}, "assert_close, 1e-2": {"rtol": 1e-2, "atol": 1e-2}}


def under_test(kernel, seed, device="cpu"):
    planted.memory.clear()
    return KernelUnderTest(kernel, device, seed)


def problems_of(tested):
    problems = tested.spec.default_problems("cpu")
    return [p for p in problems if not tested.spec.why_not(p.shape, tested.device)]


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
        if out and not tested.adds_to_its_output:
            out.tensor.zero_()
        result = kernel.run(arguments, out and out.tensor)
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
    kernel = fault.kernel if fault else RIGHT[name]
    outcome = judged(kernel, seed)
    rejected = (
        outcome.fault == fault.kind and fault.says in outcome.reason if fault else outcome.wrong
    )
    if rejected != bool(fault):
        print(
            f"{name}, seed {seed}: {outcome.status} [{outcome.fault}] {outcome.reason}", flush=True
        )
    return rejected, *(not close(kernel, seed, tolerances) for tolerances in TOLERANCES.values())


def main(seeds, chosen):
    print(f"{cpu_name()}, torch {torch.__version__}, seeds {seeds[0]} to {seeds[-1]}", flush=True)
    with multiprocessing.get_context("spawn").Pool(cores()) as pool:
        for title, kernels in (("faults caught", planted.PLANTED), ("false alarms", RIGHT)):
            names = [name for name in kernels if name in chosen or not chosen]
            rows = pool.map(rejections, [(name, seed) for name in names for seed in seeds], 1)
            for index, judge in enumerate(("gemmbench", *TOLERANCES)):
                count = sum(row[index] for row in rows)
                print(
                    f"{judge}: {title}: {count} of {len(rows)} ({len(names)} kernels)", flush=True
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", nargs=2, type=int, default=(0, 20))
    parser.add_argument("names", nargs="*")
    asked = parser.parse_args()
    main(range(*asked.seeds), asked.names)
