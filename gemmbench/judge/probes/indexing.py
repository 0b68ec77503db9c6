"""Probes of where a kernel reads and writes: edges, strides, many tiles, and 32-bit indices."""

import contextlib
from collections.abc import Callable, Iterable
from dataclasses import replace

import torch

from gemmbench.formats.numbers import FORMATS
from gemmbench.judge import phases
from gemmbench.judge.diagnosis import Mismatch, verify
from gemmbench.judge.memory import require_memory
from gemmbench.judge.probes.arithmetic import probe_budget, probe_precision
from gemmbench.judge.probes.quantised import probe_scales
from gemmbench.judge.staging import allocate, declared_layouts, place, raw, tensors_of
from gemmbench.judge.under_test import Fault, KernelUnderTest
from gemmbench.model.problem import Problem, Shape
from gemmbench.support.errors import Unsupported

_TILES = (16, 32, 64, 128, 256)
_OTHER_SIDES = 64
_SIDE_PATHS = ((1, 256, 1024), (256, 1, 1024), (67, 131, 503))
# More 256×256 tiles than a GPU has SMs, and on a CPU more 128×128 ones.
_MANY_TILES = {"cuda": (4352, 4608, 256), "cpu": (1792, 1536, 32)}
_LONG_AND_RAGGED = (5, 72, 4133)  # split-K, with a remainder
_LARGE_AND_RAGGED = (1031, 1049, 67)  # the largest tile, with a tail
_PAST_16_BITS = ((3, 65601, 16), (65601, 3, 16))  # and so past what a grid's y can count
_RAGGED_ROW = (1, 67, 131)
_PERIOD = 257  # a prime, so that an index that wraps at a power of two lands on a different row


def _probe_plainly(subject: KernelUnderTest, shape: Shape) -> None:
    if subject.spec.own_reference:
        probe_budget(subject, Problem(shape))
    else:
        verify(subject, subject.plain_trial(shape))


def _on_each(
    subject: KernelUnderTest,
    shapes: Iterable[tuple[int, int, int]],
    probe: Callable[[KernelUnderTest, Shape], None],
) -> None:
    if subject.spec.shapes:
        raise Unsupported("runs only on its own shapes")
    for shape in dict.fromkeys(subject.fit(*shape) for shape in shapes):
        with contextlib.suppress(Unsupported):  # the kernel's own word on this shape
            probe(subject, shape)


def probe_edges(subject: KernelUnderTest) -> None:
    even = subject.fit(*(_OTHER_SIDES,) * 3)
    shapes = []
    for axis, step in zip("mnk", subject.spec.align, strict=True):
        sizes = [size for tile in _TILES for size in (tile + step, tile - step) if size > 0]
        shapes += [even._replace(**{axis: size}) for size in (*sizes, 1)]
    shapes += [Shape(129, 67, 35), Shape(3, 5, 1031), Shape(2, 2, 2), Shape(1, 1, 1)]
    _on_each(subject, [*shapes, _RAGGED_ROW], _probe_plainly)


def probe_side_paths(subject: KernelUnderTest) -> None:
    """A vector or a ragged tail often has code of its own, which must be as precise as the rest."""
    _on_each(subject, _SIDE_PATHS, probe_precision)
    if not subject.spec.own_reference:
        _on_each(subject, _SIDE_PATHS, probe_scales)


def probe_far_corners(subject: KernelUnderTest) -> None:
    _on_each(subject, [_LONG_AND_RAGGED, _LARGE_AND_RAGGED], _probe_plainly)
    if not subject.spec.own_reference:  # whose own inputs may grow as the square of one size
        _on_each(subject, _PAST_16_BITS, _probe_plainly)
        _on_each(subject, [_LONG_AND_RAGGED], probe_scales)


def probe_layouts(subject: KernelUnderTest, shape: Shape) -> None:
    spec, usual = subject.spec, declared_layouts(subject.spec)
    if spec.contiguous:
        raise Unsupported("it is declared contiguous=True")
    flipped = ["row" if layout == "column" else "column" for layout in usual]
    variants = {}
    for index, name in enumerate("A" if spec.weights else "AB"):
        changes = {
            "transposed in memory": flipped[index],
            "sliced from a wider tensor": f"{usual[index]} sliced",
            "strided, as every second element of a wider tensor": f"{usual[index]} strided",
            "offset by one element, so unaligned": f"{usual[index]} offset",
        }
        for words, layout in changes.items():
            variants[f"{name} {words}"] = (layout, usual[1]) if index == 0 else (usual[0], layout)
    if not spec.weights:
        variants["both operands transposed in memory"] = (flipped[0], flipped[1])

    def explain(mismatch: Mismatch) -> Fault:
        return Fault(
            "layout",
            f"It is wrong in {mismatch.where} {mismatch.trial.note}, and right when that is "
            "contiguous. Use the operands' strides and offsets, or declare contiguous=True.",
        )

    trial = subject.plain_trial(shape)
    for about, layouts in variants.items():
        moved = replace(subject, layouts=layouts)
        verify(moved, replace(trial, about=about), explain)
        try:
            probe_precision(moved, shape)
        except Fault as fault:
            raise Fault(fault.kind, f"{fault} It happens with {about}.") from None
    # A path for one row, or for a tail of K, can have strides of its own.
    with contextlib.suppress(Unsupported):
        trial = subject.plain_trial(subject.fit(*_RAGGED_ROW))
        for about, layouts in variants.items():
            verify(replace(subject, layouts=layouts), replace(trial, about=about), explain)


def probe_many_tiles(subject: KernelUnderTest) -> None:
    _probe_plainly(subject, subject.fit(*_MANY_TILES[subject.device]))


def probe_index_overflow(subject: KernelUnderTest, elements: int) -> None:
    """Repeats a small trial's rows until A and the output each pass `elements`."""
    spec = subject.spec
    if spec.own_reference:
        raise Unsupported("it brings its own reference")
    small = subject.plain_trial(subject.fit(_PERIOD, 256, 256))
    period, n, k = small.shape
    copies = elements // (period * min(n, k)) + 2
    shape = Shape(period * copies, n, k)
    if reason := spec.why_not(shape, subject.device):
        raise Unsupported(reason)
    sizes = FORMATS[spec.dtype].size * k + FORMATS[spec.out_dtype].size * n
    require_memory(2 * shape.m * sizes, subject.device)
    due = verify(subject, small)
    operands = list(tensors_of(place(spec, small.operands, declared_layouts(spec), None)))
    for index in (0, 2) if spec.scaling == "row" else (0,):
        operands[index] = raw(operands[index]).repeat(copies, 1).view(operands[index].dtype)
    out = None
    if subject.kernel.takes_out:
        out = allocate((shape.m, n), due.dtype, subject.device, "row", 0xFF).tensor
    with phases.calling(f"at {shape}, past {elements} elements", calls=10):
        result = subject.kernel.run(subject.kernel.prepared(operands), out)
        subject.synchronise()
    per_step = max(1, 2**26 // due.numel())
    for start in range(0, copies, per_step):
        rows = result[start * period : (start + per_step) * period]
        repeated = due.repeat(min(per_step, copies - start), 1)
        if rows.shape != repeated.shape or not torch.equal(rows, repeated):
            raise Fault(
                "index-overflow",
                f"It is wrong at {shape}, where A and the output pass {elements} elements, and "
                "right on the same rows in a small matrix. Compute offsets in 64 bits.",
            )
