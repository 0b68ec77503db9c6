"""Which probes run, and in what order.

Each probe adds one difficulty to those before it, so the first to fail names the fault.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import torch
from torch import Tensor

from gemmbench.judge import memory
from gemmbench.judge.budget import Expected
from gemmbench.judge.error_figures import digest, error_figures
from gemmbench.judge.probes import completion, layouts, repeats, sizes, tiled, values
from gemmbench.judge.probes.input_bits import input_bits, probe_input_bits
from gemmbench.judge.probes.parts import probe_range_of_scales, probe_scales
from gemmbench.judge.probes.products import probe_exact_products
from gemmbench.judge.probes.random_inputs import judge_random, probe_budget
from gemmbench.judge.probes.sweeps import on_each
from gemmbench.judge.trials import Trial
from gemmbench.judge.under_test import KernelUnderTest
from gemmbench.model.faults import Fault
from gemmbench.model.layout import layouts_text
from gemmbench.model.measurement import WORST_ERROR, Measurement, Outcome
from gemmbench.model.problem import Problem, Shape
from gemmbench.support.errors import Unsupported

# Whole tiles, so that edges do not mix with other faults, and unequal, so that a mix-up shows.
_BASE = (256, 512, 768)
_SMALL = {"cuda": _BASE, "cpu": (64, 128, 192)}  # once edges are known to be right
# On a GPU, torch's INT8 product takes no fewer than 17 rows.
_LONG = {"cuda": [(16, 128, 16384), (32, 128, 16384)], "cpu": [(16, 128, 16384)]}
# Enough blocks to race on a GPU, and cheap on a CPU. The second invites split-K.
_REPEATED = {"cuda": [(1024, 1024, 1024), (16, 512, 8192)], "cpu": [(64, 128, 256)]}
# After one that is ragged throughout: ragged in M alone, in N alone, and one ragged row.
_RAGGED = (sizes.RAGGED, (67, 128, 96), (64, 131, 96), sizes.RAGGED_ROW)
_QUICK = (
    *("first call", "streams", "staleness"),
    *("exact products", "long sums", "input bits", "budget", "edges", "batches and groups"),
)
QUICK_REASON = "--quick leaves them out"


def probe_kernel(
    tested: KernelUnderTest,
    index_limit: int | None = None,
    *,
    timed: Sequence[Shape] = (),
    quick: bool = False,
) -> Outcome:
    """Everything that does not depend on the shapes being timed, unless it takes no others."""
    outcome, left_out = Outcome(), dict[str, list[str]]()
    with recording(tested, outcome):
        for name, probe in _probes(tested, _only_shapes(tested, timed), index_limit).items():
            try:
                if quick and name not in _QUICK:
                    raise Unsupported(QUICK_REASON)
                probe()
            except Unsupported as reason:
                left_out.setdefault(str(reason), []).append(name)
    outcome.not_probed = [f"{', '.join(names)}: {reason}" for reason, names in left_out.items()]
    return outcome


def judge_case(
    tested: KernelUnderTest, problem: Problem, into: Measurement, *, thorough: bool
) -> Trial | None:
    """Fills in a case's errors, bits and status, and returns the trial to time, if there is room.

    Libraries switch kernels by size, so the exact probes run at this shape too. Unless `thorough`,
    those of sums run only to explain a failure.
    """
    shape, stored = problem.shape, tested.format
    if reason := tested.spec.why_not(shape, tested.device):
        raise Unsupported(reason)
    into.flops = tested.operation.flops(shape)
    into.accumulator_bits = stored.accumulator.fraction_bits
    narrow = 2 * stored.precision.least_bits < stored.accumulator.fraction_bits
    into.accumulator_truncates = narrow and tested.device == "cuda"  # as tensor cores do
    if not memory.has_room_to_judge(tested.spec, shape, tested.device):
        return _judge_in_pieces(tested, problem, into)
    trial = tested.random_trial(problem)
    with recording(tested, into):
        out = tested.run(trial)
        _note_figures(tested, trial, out, into)
        right, bits = trial.expected.holds(out), None
        if not right:
            tested.require_settled(trial)
        completion.probe_streams(tested, shape)
        with contextlib.suppress(Unsupported):  # a user's reference may hide the product
            bits = input_bits(tested, shape)
            into.bits, into.rounding = bits.seen or (None, "")
        with contextlib.suppress(Unsupported):
            if thorough or not right:
                probe_exact_products(tested, shape)
        if bits:
            bits.judge()
        judge_random(tested, trial, out)
        with contextlib.suppress(Unsupported):
            if not thorough:  # random inputs have no negative scale
                probe_scales(tested, shape)
    if into.wrong:
        into.errors = into.errors or {"relative": WORST_ERROR}
    return trial


def trial_to_time(tested: KernelUnderTest, problem: Problem) -> Trial | None:
    """None if there is no room."""
    if memory.has_room_to_judge(tested.spec, problem.shape, tested.device):
        return tested.random_trial(problem)
    # Timing holds a copy of the operands, and one call's output while the next is made.
    if not memory.has_room_to_run(tested.spec, problem.shape, tested.device, copies=3):
        return None
    tiling = tiled.Tiling(tested, problem.shape)
    return tiling.expanded(next(tiling.trials(problem.distribution)))[0]


def call_once(tested: KernelUnderTest, problem: Problem, into: Measurement) -> None:
    """With no guards, inside which a stray access would look legal to compute-sanitizer."""
    if memory.has_room_to_judge(tested.spec, problem.shape, tested.device):
        tested.find_outputs(problem.shape)
        trial = tested.random_trial(problem)
        placed = tested.stage(trial, None)
    else:
        tiling = tiled.Tiling(tested, problem.shape)
        trial, placed = tiling.expanded(next(tiling.trials(problem.distribution)))
    into.not_probed = ["all: --once makes one call"]
    with recording(tested, into):
        if not trial.expected.holds(tested.run_unguarded(trial, placed)):
            raise Fault("budget", f"It is outside its error budget {trial.note}.")


def warm(tested: KernelUnderTest, problem: Problem) -> None:
    """One call, so that the kernel compiles. Where it can, it does without a reference."""
    shape, operation = problem.shape, tested.operation
    if operation.opaque or not memory.has_room_to_judge(tested.spec, shape, tested.device):
        call_once(tested, problem, Measurement())
        return
    unknown = torch.empty(operation.sizes(shape)[2], device="meta")
    operands = operation.random(problem, tested.device, tested.seed)
    trial = Trial(shape, operands, Expected(unknown, unknown))
    tested.run_unguarded(trial, tested.stage(trial, None))


def warm_layouts(tested: KernelUnderTest, part: int, parts: int) -> None:
    layouts.call_in_combined_layouts(tested, _ragged(tested), slice(part, None, parts))


@contextlib.contextmanager
def recording(tested: KernelUnderTest, into: Outcome) -> Iterator[None]:
    """Turns a Fault into a failed outcome."""
    try:
        yield
    except Fault as fault:
        into.status, into.fault, into.reason = "fail", fault.kind, str(fault)
        if blamed := tested.seen.blamed:
            into.failed_shape, into.failed_layouts = str(blamed[0].shape), layouts_text(blamed[1])


def _note_figures(tested: KernelUnderTest, trial: Trial, out: Tensor, into: Measurement) -> None:
    into.errors = error_figures(out, trial.expected)
    into.digest = digest(out) if tested.spec.deterministic else ""


def _judge_in_pieces(tested: KernelUnderTest, problem: Problem, into: Measurement) -> Trial | None:
    tested.shared.clear()
    tiling = tiled.Tiling(tested, problem.shape)
    with recording(tested, into):
        for small in tiling.trials(problem.distribution):
            trial, placed = tiling.expanded(small)
            out = tested.run_unguarded(trial, placed)
            if not into.errors and isinstance(trial.expected, tiled.TiledExpected):
                _note_figures(tested, small, trial.expected.last_period(out), into)
            tiled.require_right(tested, small, trial, out)
            del trial, placed, out  # before the next are made
    into.errors = into.errors or {"relative": WORST_ERROR}
    return None if into.wrong else trial_to_time(tested, problem)


def _only_shapes(tested: KernelUnderTest, timed: Sequence[Shape]) -> list[Shape]:
    """Those to probe at, if the kernel declares its shapes or declines the usual one."""
    shapes = [problem.shape for problem in tested.spec.own_problems]
    if not shapes and timed:
        try:
            completion.probe_first_call(tested, tested.fit(*_BASE))
        except Unsupported:
            shapes, tested.seen.declined_the_usual_shape = list(timed), True
    return [
        s for s in dict.fromkeys(shapes) if memory.has_room_to_judge(tested.spec, s, tested.device)
    ]


def _ragged(tested: KernelUnderTest) -> list[Shape]:
    return list(dict.fromkeys(tested.fit(*shape) for shape in _RAGGED))


def _probes(
    tested: KernelUnderTest, only: list[Shape], index_limit: int | None
) -> dict[str, Callable[[], object]]:
    def at(
        shapes: Sequence[Shape | tuple[int, int, int]],
        probe: Callable[[KernelUnderTest, Shape], object],
    ) -> Callable[[], object]:
        return lambda: on_each(tested, only or shapes, probe)

    def infinity_and_nan() -> None:
        at(small, values.probe_special_values)()
        with contextlib.suppress(Unsupported):  # it may take only whole tiles
            at([sizes.RAGGED], values.probe_nan_neighbours)()

    base, small, long = [_BASE], [_SMALL[tested.device]], _LONG[tested.device]
    ragged = only or _ragged(tested)
    probes: dict[str, Callable[[], object]] = {
        "first call": at(base, completion.probe_first_call),
        "streams": at(base, completion.probe_streams),
        "staleness": at(base, repeats.probe_staleness),
        "exact products": at(base, probe_exact_products),
        "long sums": partial(on_each, tested, long, probe_exact_products),
        "input bits": at(base, probe_input_bits),
        "budget": at(base, probe_budget),
        "unguarded outputs": at(_RAGGED[:2], completion.probe_slack),
        "edges": partial(sizes.probe_edges, tested),
        "batches and groups": at(small, sizes.probe_arrangements),
        "side paths": partial(sizes.probe_side_paths, tested),
        "counts of tiles": partial(sizes.probe_counts_of_tiles, tested),
        "split K": partial(sizes.probe_split_k, tested),
        "layouts": at(small, layouts.probe_layouts),
        "combined layouts": partial(layouts.probe_combined_layouts, tested, ragged, bool(only)),
        "many tiles": partial(sizes.probe_many_tiles, tested),
        "far corners": partial(sizes.probe_far_corners, tested),
        "range": at(small, values.probe_range),
        "range of scales": at(small, probe_range_of_scales),
        "infinity and NaN": infinity_and_nan,
        "outliers": at(base, partial(probe_budget, distribution="outliers")),
        "long positive sums": at(long, partial(probe_budget, distribution="uniform")),
        "repeats": at(_REPEATED[tested.device], repeats.probe_repeats),
        "stale scales": at(small, repeats.probe_stale_scales),
    }
    if not tested.spec.leading_axis:
        del probes["batches and groups"]
    if index_limit:
        probes["index overflow"] = partial(tiled.probe_index_overflow, tested, index_limit)
    return probes
