"""Probes of scales, which say which scale is misused, and how."""

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING

from gemmbench.formats.base.format import Format
from gemmbench.formats.base.probes import Evidence, Operands, Probe
from gemmbench.model.faults import Fault

if TYPE_CHECKING:
    from torch import Tensor

Scales = dict[str, "Tensor"]  # by operand, as values in float64
Store = Callable[[Scales], Operands]  # puts them beside one probe's A and B


def scale_probe(stored: Format, store: Store, scales: Scales, advice: str) -> Probe:
    def explain(seen: Evidence) -> Fault:
        how = _mistake(stored, store, scales, seen) or _cure(store, scales, seen)
        return Fault(
            "scales",
            f"It applies its scales wrongly, in {seen.where}: {seen.example}.{how} {advice}",
        )

    return Probe(store(scales), explain)


def range_probe(store: Store, scales: Scales, *, special: bool = False) -> Probe:
    def explain(seen: Evidence) -> Fault | None:
        if not seen.passes(store({name: x * 0 + 1 for name, x in scales.items()})):
            return None
        sizes = " and ".join(
            f"{name} is {_extent(x)}" for name, x in scales.items() if bool((x != 1).any())
        )
        advice = "Look for a scale that passes through a type of less range, or is flushed to zero"
        if special:
            advice = "That scale is subnormal: keep it, or declare special_values=False"
        return Fault(
            "scales",
            f"It mishandles scales at the end of their range: it is wrong in {seen.where} "
            f"({seen.example}) when {sizes}, and right when its scales are near 1. {advice}.",
        )

    return Probe(store(scales), explain, special=special)


def _extent(scales: "Tensor") -> str:
    low, high = (f"{float(end):.3g}" for end in (scales.min(), scales.max()))
    return low if low == high else f"from {low} to {high}"


def _along_k(name: str) -> int:
    return -1 if name.endswith("_a") else -2


def _subsets(scales: Scales) -> Iterator[list[str]]:
    """Each alone, and then all that are not already 1."""
    names = [name for name, x in scales.items() if bool((x != 1).any())]
    yield from ([name] for name in names)
    if names[1:]:
        yield names


def _changes(
    scales: Scales, changes: Mapping[str, Callable[["Tensor", int], "Tensor"]]
) -> Iterator[tuple[str, Scales]]:
    for words, change in changes.items():
        for names in _subsets(scales):
            changed = {name: change(scales[name], _along_k(name)) for name in names}
            if not all(changed[name].equal(scales[name]) for name in names):
                yield " " + words.format(" and ".join(names)), scales | changed


def _first(scales: "Tensor", axis: int) -> "Tensor":
    return scales.narrow(axis, 0, 1).expand_as(scales) if scales.dim() else scales


def _last_is_one(scales: "Tensor", axis: int) -> "Tensor":
    changed = scales.clone()
    if scales.dim():
        changed.select(axis, -1).fill_(1)
    return changed


def _powers_of_two(scales: "Tensor", _: int) -> "Tensor":
    """Not the nearest ones: two scales could then become alike, which cures other faults too."""
    if bool((scales.frexp().mantissa.abs() == 0.5).all()):
        return scales
    ranks = scales.unique(return_inverse=True)[1]
    powers: Tensor = scales.new_tensor((0.25, 0.5, 2, 4))[ranks % 4]
    return powers * scales.sign()


def _mistake(stored: Format, store: Store, scales: Scales, seen: Evidence) -> str:
    """One that gives this very output."""
    mistakes: dict[str, Callable[[Tensor, int], Tensor]] = {
        "It leaves out {}.": lambda x, _: x * 0 + 1,
        "It leaves out {} in the last block along K.": _last_is_one,
        "It uses the first block's {} all along K.": _first,
        "It divides by {}.": lambda x, _: 1 / x,
        "It applies {} twice.": lambda x, _: x * x,
        "It drops the sign of {}.": lambda x, _: x.abs(),
    }
    for words, changed in _changes(scales, mistakes):
        if seen.shows(stored.product(*stored.matrices(store(changed)))):
            return words
    return ""


def _cure(store: Store, scales: Scales, seen: Evidence) -> str:
    """The least change that makes it right."""
    cures: dict[str, Callable[[Tensor, int], Tensor]] = {
        "It loses bits of {}: it is right with powers of two.": _powers_of_two,
        "It takes {} from the wrong block along K: it is right when those are alike.": _first,
        "It takes {} from the wrong row or column: it is right when those are alike.": (
            lambda x, axis: _first(x, -3 - axis)
        ),
        "It is right with {} all 1.": lambda x, _: x * 0 + 1,
    }
    return next((words for words, new in _changes(scales, cures) if seen.passes(store(new))), "")
