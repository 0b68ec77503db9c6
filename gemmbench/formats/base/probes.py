"""What a format or an operation hands the judge, to have its own parts probed."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from gemmbench.model.faults import Fault

if TYPE_CHECKING:
    from torch import Tensor

    from gemmbench.formats.base.draws import Draws

# By name, in the order in which the kernel takes them. A user's own inputs need not be tensors.
Operands = dict[str, Any]
# About this many products of ±1 keep every partial sum under 256, which bfloat16 holds exactly.
_SPARSE_TERMS = 900
_TINY = 2.0**-1022


class Evidence(NamedTuple):
    """A probe's wrong output, once races, stray accesses and ragged edges are ruled out."""

    out: "Tensor"  # in float64
    wrong: "Tensor"
    where: str  # such as "only the last row (64 of 4096 elements) at 64x64x128"
    example: str  # such as "element [63, 0] is 2, not 1"
    # The rest test an explanation.
    wrong_on: Callable[[Operands], "Tensor"]  # calls the kernel on others, and says what is wrong
    output_on: Callable[[Operands], "Tensor"]
    fits: Callable[["Tensor", "Tensor | float"], bool]  # `out` is this, with this much more error
    shows: Callable[["Tensor"], bool]  # `out` is what would be due if A @ B were this

    def passes(self, operands: Operands) -> bool:
        return not bool(self.wrong_on(operands).any())


class Probe(NamedTuple):
    operands: Operands
    explain: Callable[[Evidence], Fault | None]
    exact: bool = True  # or else it is held to the budget
    # For a fault that shows only over many elements. It gets the output and the exact result.
    inspect: Callable[["Tensor", "Tensor"], Fault | None] | None = None
    special: bool = False  # it holds subnormal numbers, which special_values=False rules out


def small_integers(draws: "Draws", m: int, n: int, k: int) -> tuple["Tensor", "Tensor"]:
    """-1, 0 and 1, so few that no format rounds their sums: only indexing can go wrong."""
    a = draws.signs(m, k)
    if k > _SPARSE_TERMS:
        # Never the last, which a loop that stops short would lose.
        a[:, :-1] *= draws.uniform(m, k - 1) < _SPARSE_TERMS / k
    return a, draws.signs(k, n)


def one_hot(rows: int, columns: int, device: object) -> tuple["Tensor", "Tensor"]:
    """A matrix whose rows each select one column, and those: all if it can, else to both ends."""
    import torch

    index = torch.arange(rows, device=str(device))
    chosen = index % columns
    if rows < columns:
        chosen = columns - 1 - index * (columns - 1) // max(rows - 1, 1)
    zeros = index.new_zeros((rows, columns), dtype=torch.float64)
    return zeros.scatter_(1, chosen[:, None], 1.0), chosen


def signed_bias(difference: "Tensor", reference: "Tensor") -> "Tensor":
    """By how much results grew, as a share: truncation makes it negative."""
    return (difference * reference).sum() / (reference.square().sum() + _TINY)
