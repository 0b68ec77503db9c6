"""Probes of operands that are transposed, padded, strided or unaligned, alone and together."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from torch import Tensor

from gemmbench.judge.diagnosis import Mismatch, passes, verify
from gemmbench.judge.probes.products import probe_precision
from gemmbench.judge.probes.sweeps import while_affordable
from gemmbench.judge.trials import Trial
from gemmbench.judge.under_test import KernelUnderTest
from gemmbench.model.faults import Fault
from gemmbench.model.layout import Layout, declared_layouts
from gemmbench.model.problem import Problem, Shape
from gemmbench.support.errors import Unsupported

_WORDS = {
    "column": "transposed in memory",
    "sliced": "sliced from a wider tensor",
    "padded": "padded to an aligned stride",
    "strided": "strided, as every second element of a wider tensor",
    "offset": "offset by one element, so unaligned",
}
# Each is a set of changes to one operand's usual layout.
_SINGLE = [("column",), ("sliced",), ("strided",), ("offset",)]
_COMBINED = [
    (*order, *pitch, *offset)
    for order in ((), ("column",))
    for pitch in ((), ("padded",), ("sliced",), ("sliced", "strided"))
    for offset in ((), ("offset",))
][1:]
Changes = dict[str, tuple[str, ...]]  # by operand


def probe_layouts(tested: KernelUnderTest, shape: Shape) -> None:
    """One change at a time, with every probe of precision, since it may lead to another kernel."""
    names = _movable(tested, tested.plain_trial(shape))
    singles: list[Changes] = [{name: change} for name in names for change in _SINGLE]
    singles.append(dict.fromkeys(names, ("column",)))
    for changes in while_affordable(singles):
        _verify(tested, tested.plain_trial(shape), changes)
        try:
            probe_precision(_moved(tested, changes), shape)
        except Fault as fault:
            about = _words(tested, tested.plain_trial(shape), changes)
            raise Fault(fault.kind, f"{fault} It happens with {about}.") from None


def probe_combined_layouts(tested: KernelUnderTest, shapes: Sequence[Shape], every: bool) -> None:
    """With `every`, all combinations at all shapes. Otherwise all at the first, which is ragged in
    each dimension, and at the others those that keep rows aligned, as vector loads assume."""
    _movable(tested, tested.plain_trial(shapes[0]))
    for shape, trial, changes in while_affordable(_combinations(tested, shapes, every)):
        if not tested.spec.why_not(shape, tested.device):
            with contextlib.suppress(Unsupported):  # the kernel's own word on this layout
                _verify(tested, trial, changes)


def call_in_combined_layouts(tested: KernelUnderTest, shapes: Sequence[Shape], part: slice) -> None:
    """Makes some of that probe's calls, and judges none."""
    for _, trial, changes in list(_combinations(tested, shapes, every=False))[part]:
        _moved(tested, changes).run(trial)


def _combinations(
    tested: KernelUnderTest, shapes: Sequence[Shape], every: bool
) -> Iterator[tuple[Shape, Trial, Changes]]:
    for index, shape in enumerate(shapes):
        # Random, so that scales are not all 1.
        trial = tested.plain_trial(shape)
        if tested.spec.strided_scales:
            trial = tested.random_trial(Problem(shape))
        names = _movable(tested, trial)
        kinds = _COMBINED
        if index and not every:
            kinds = [*_SINGLE, ("padded",), ("column", "padded")]
        # The likeliest first, for a kernel that can afford only a few.
        for change in sorted(
            kinds, key=lambda change: "padded" not in change or "offset" in change
        ):
            yield from ((shape, trial, {name: change}) for name in names)
        # Each operand changed in another way, and then all alike.
        for shift, turn in itertools.product((5, 0), range(0, len(kinds), 2) if names[1:] else ()):
            mixed = {n: kinds[(turn + shift * i) % len(kinds)] for i, n in enumerate(names)}
            yield shape, trial, mixed


def _movable(tested: KernelUnderTest, trial: Trial) -> list[str]:
    """The operands that the kernel says it takes in any layout."""
    spec = tested.spec
    names = [] if spec.contiguous else list(tested.format.strided_operands)
    if spec.strided_scales:
        others = ("a", "b", "offsets", *tested.operation.epilogue.operands)
        names += [name for name in trial.operands if name not in others]
    tensors = {name: item for name, item in trial.operands.items() if isinstance(item, Tensor)}
    names = [name for name in names if name in tensors and tensors[name].dim()]
    if not (names := names + ["out"] * spec.strided_out):
        raise Unsupported("it is declared contiguous=True")
    return names


def _moved(tested: KernelUnderTest, changes: Changes) -> KernelUnderTest:
    layouts = {}
    for name, change in changes.items():
        usual = declared_layouts(tested.spec).get(name, Layout())
        layouts[name] = usual._replace(**{word: not getattr(usual, word) for word in change})
    return tested.in_layouts(layouts)


def _words(tested: KernelUnderTest, trial: Trial, changes: Changes) -> str:
    return ", and ".join(
        f"{'its output' if name == 'out' else tested.name_of(name, trial.operands)} "
        + " and ".join(_WORDS[word] for word in change)
        for name, change in changes.items()
    )


def _verify(tested: KernelUnderTest, trial: Trial, changes: Changes) -> None:
    def about(changes: Changes) -> Trial:
        return replace(trial, about=_words(tested, trial, changes))

    if passes(_moved(tested, changes), about(changes)):
        return
    verify(tested, trial)  # it may be wrong at this shape in any layout
    for name, word in [(name, word) for name, change in changes.items() for word in change]:
        fewer = changes | {name: tuple(other for other in changes[name] if other != word)}
        fewer = {operand: change for operand, change in fewer.items() if change}
        if fewer and not passes(_moved(tested, fewer), about(fewer)):
            changes = fewer

    def explain(mismatch: Mismatch) -> Fault:
        declared = changes.keys() <= set(tested.format.strided_operands)
        return Fault(
            "layout",
            f"It is wrong in {mismatch.where}, and right when that is contiguous. Use each "
            f"tensor's own strides and offset{', or declare contiguous=True' * declared}.",
        )

    verify(_moved(tested, changes), about(changes), explain)
    tested.blame(about(changes))
    raise Fault(
        "race",
        f"It was wrong once {about(changes).note}, and then right on the same inputs. If that was "
        "a layout's first call, look at autotuning and reset_to_zero. Otherwise look for a race.",
    )
