"""Which probes run, and in what order.

Each probe adds one difficulty to those before it, so the first to fail names the fault.
"""

from collections.abc import Callable
from functools import partial

from gemmbench.judge.error_figures import error_figures
from gemmbench.judge.memory import require_room_to_judge
from gemmbench.judge.probes import arithmetic, indexing, quantised, repeats, values
from gemmbench.judge.under_test import Fault, KernelUnderTest, Trial
from gemmbench.model.measurement import WORST_ERROR, Measurement, Outcome
from gemmbench.model.problem import Problem
from gemmbench.support.errors import Unsupported

# Whole tiles, so that edges do not mix with other faults, and unequal, so that a mix-up shows.
_BASE = (256, 512, 768)
_SMALL = {"cuda": _BASE, "cpu": (64, 128, 192)}  # once edges are known to be right
_LONG = (16, 128, 16384)
# Enough blocks to race on a GPU, and cheap on a CPU. The second invites split-K.
_REPEATED = {"cuda": [(1024, 1024, 1024), (16, 512, 8192)], "cpu": [(64, 128, 256)]}
_EXACT_PROBES = ("exact products", "long sums", "input bits", "range", "infinity and NaN")


def probe_kernel(subject: KernelUnderTest, index_limit: int | None = None) -> Outcome:
    """Everything that does not depend on the shapes being timed."""
    spec = subject.spec
    own = spec.own_problems
    base = own[0].shape if own else subject.fit(*_BASE)
    small = own[0].shape if own else subject.fit(*_SMALL[subject.device])
    long = subject.fit(*_LONG)
    repeated = [base] if own else [subject.fit(*shape) for shape in _REPEATED[subject.device]]
    probes: dict[str, Callable[[], object]] = {
        "staleness": lambda: repeats.probe_staleness(subject, base),
        "exact products": lambda: quantised.probe_sums_and_scales(subject, base),
        "long sums": lambda: quantised.probe_sums_and_scales(subject, long),
        "input bits": lambda: arithmetic.probe_input_bits(subject, base),
        "budget": lambda: arithmetic.probe_budget(subject, Problem(base)),
        "edges": lambda: indexing.probe_edges(subject),
        "side paths": lambda: indexing.probe_side_paths(subject),
        "layouts": lambda: indexing.probe_layouts(subject, small),
        "many tiles": lambda: indexing.probe_many_tiles(subject),
        "far corners": lambda: indexing.probe_far_corners(subject),
        "range": lambda: values.probe_range(subject, small),
        "infinity and NaN": lambda: values.probe_special_values(subject, small),
        "outliers": lambda: arithmetic.probe_budget(subject, Problem(base, "outliers")),
        "long positive sums": lambda: arithmetic.probe_budget(subject, Problem(long, "uniform")),
        **{f"repeats at {s}": partial(repeats.probe_repeats, subject, s) for s in repeated},
    }
    if (spec.weights or spec.scaling) and not spec.own_reference:
        probes["stale scales"] = lambda: repeats.probe_stale_scales(subject, small)
    if index_limit:
        probes["index overflow"] = lambda: indexing.probe_index_overflow(subject, index_limit)
    outcome = Outcome()
    if spec.own_reference:
        outcome.not_probed.append(f"{', '.join(_EXACT_PROBES)}: it brings its own reference")
        probes = {name: probe for name, probe in probes.items() if name not in _EXACT_PROBES}
    for name, probe in probes.items():
        try:
            probe()
        except Unsupported as reason:
            outcome.not_probed.append(f"{name}: {reason}")
        except Fault as fault:
            _fail(outcome, fault)
            break
    return outcome


def judge_case(
    subject: KernelUnderTest, problem: Problem, into: Measurement, *, thorough: bool
) -> Trial:
    """Fills in a case's errors, bits and status, and returns the trial to time.

    A tracked run is not thorough: it runs the exact probes only to explain a failure, and for
    INT4 weights, where random inputs have no negative scale.
    """
    shape = problem.shape
    if reason := subject.spec.why_not(shape, subject.device):
        raise Unsupported(reason)
    require_room_to_judge(shape, subject.device)
    trial = subject.random_trial(problem)
    try:
        out = subject.run(trial)
        into.errors = error_figures(out, trial.expected)
        bits_fault = None
        if not subject.spec.own_reference:
            seen, bits_fault = arithmetic.input_bits(subject, shape)
            into.bits, into.rounding = seen or (None, "")
        if thorough or subject.spec.weights or bits_fault or not trial.expected.holds(out):
            if not subject.spec.own_reference:
                quantised.probe_sums_and_scales(subject, shape)
            if bits_fault:
                raise bits_fault
            arithmetic.judge_random(subject, trial, out)
    except Fault as fault:
        _fail(into, fault)
        into.errors = into.errors or {"relative": WORST_ERROR}
    return trial


def _fail(outcome: Outcome, fault: Fault) -> None:
    outcome.status, outcome.fault, outcome.reason = "fail", fault.kind, str(fault)
