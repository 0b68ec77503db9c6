"""The probe of how codes are decoded: each in turn, times a matrix that only selects."""

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING

from gemmbench.formats.base.format import Format
from gemmbench.formats.base.probes import Evidence, Probe, one_hot
from gemmbench.model.faults import Fault
from gemmbench.model.problem import Shape

if TYPE_CHECKING:
    from torch import Tensor

    from gemmbench.formats.base.draws import Draws

# Words for a mistake, and what an operand is then taken for, given with K along its last axis.
Misreadings = Mapping[str, Callable[["Tensor"], "Tensor"]]
_SHARE_OF_MISPLACED = 1 / 64  # fewer wrong elements than this are no fault of unpacking
_SHARE_OF_SCALES = 1 / 4
_SIGHTINGS = 4  # of a code, before it is named as the one that is misread


def _pairs_swapped(values: "Tensor", axis: int) -> "Tensor":
    import torch

    size = values.shape[axis]
    partners = (torch.arange(size, device=values.device) ^ 1).clamp(max=size - 1)
    return values.index_select(axis, partners)


NIBBLES: Misreadings = {
    "the two codes of each byte are swapped": lambda values: _pairs_swapped(values, -1),
    "neighbouring codes across K are swapped": lambda values: _pairs_swapped(values, 0),
}


def every_code(
    stored: Format,
    draws: "Draws",
    shape: Shape,
    operand: str,
    *,
    title: str,
    misreadings: Misreadings,
    advice: str = "",
    scales_advice: str = "",
) -> Probe:
    """The output is then `operand` itself, with both signs so that no activation hides a code."""
    m, n, k = shape
    full, picks = (m, n) if operand == "a" else (n, m)
    values = (stored.a if operand == "a" else stored.b).every_value(draws.device)
    selector, chosen = one_hot(picks, k, draws.device)
    codes = values[draws.integers(full, k, 0, len(values) - 1).long()]
    codes[:, chosen[:k]] = draws.choices(full, min(picks, k), values)
    signed = selector * draws.signs(picks, 1) + 0.0  # which turns −0 into 0

    def pair(codes: "Tensor", selector: "Tensor") -> tuple["Tensor", "Tensor"]:
        return (codes, selector.t()) if operand == "a" else (selector, codes.t())

    def misreading(seen: Evidence) -> str:
        """One that gives this very output."""
        a, b = pair(codes, signed)
        for words, misread in misreadings.items():
            in_b = seen.shows(a @ misread(b.t()).t())
            if "a" in stored.free_operands:
                sides = {"": in_b}
            else:  # an order along K that is wrong in A looks the same as one that is wrong in B
                in_a, in_both = (
                    seen.shows(misread(a) @ b),
                    seen.shows(misread(a) @ misread(b.t()).t()),
                )
                sides = {" in A or B": in_a and in_b, " in B": in_b, " in A": in_a, "": in_both}
            if any(sides.values()):
                return words + next(side for side, shows in sides.items() if shows)
        return ""

    def explain(seen: Evidence) -> Fault | None:
        where = f"{seen.where} ({seen.example})"
        if not (flaw := misreading(seen)):
            due = codes[:, chosen] if operand == "a" else codes[:, chosen].t()
            spoilt = due.expand_as(seen.wrong)[seen.wrong]
            culprits = spoilt.unique()
            if len(culprits) <= len(values) / 2 and len(spoilt) >= _SIGHTINGS * len(culprits):
                listed = ", ".join(f"{value:g}" for value in culprits[:4].tolist())
                flaw = (
                    f"it misreads {listed}{' and more' * (len(culprits) > 4)} in {operand.upper()}"
                )
                # Or else they are merely the values that a narrow step cannot hold.
                if bool((codes.abs() > culprits.abs().max()).any()) or len(culprits) <= 2:
                    return Fault("packing", f"It decodes {title} wrongly: {flaw}, in {where}.")
            if float(seen.wrong.double().mean()) < _SHARE_OF_MISPLACED:
                return None
            alike = codes * 0 + 3
            if share := float(seen.wrong_on(stored.exact(*pair(alike, selector))).double().mean()):
                has_scales = len(stored.exact(*pair(alike, selector))) > 2
                if not (has_scales and (scales_advice or share >= _SHARE_OF_SCALES)):
                    return None
                return Fault(
                    "scales",
                    "It applies its scales wrongly, even when all are 1 and every code is alike: "
                    f"it is wrong in {where}.{scales_advice}",
                )
            if not seen.passes(stored.exact(*pair(alike, signed))):  # the other operand's fault
                return None
        flaw = flaw or "codes are misplaced or misread"
        return Fault("packing", f"It unpacks {title} wrongly: {flaw}, in {where}. {advice}".strip())

    return Probe(stored.exact(*pair(codes, signed)), explain)


def every_fp8_code(stored: Format, draws: "Draws", shape: Shape) -> Iterator[Probe]:
    for operand in "ab":
        probe = every_code(stored, draws, shape, operand, title="FP8", misreadings={})
        yield probe._replace(special=True)
