"""What batches and groups share: several products in one call, along a leading axis."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, ClassVar

from gemmbench.formats.base.format import belongs_to_a
from gemmbench.formats.base.probes import Evidence, Operands, Probe
from gemmbench.model.faults import Fault
from gemmbench.model.problem import Shape
from gemmbench.ops.base.operation import Operation

if TYPE_CHECKING:
    from torch import Tensor

    from gemmbench.formats.base.draws import Draws

_ENOUGH_TO_BLAME = 4  # wrong elements. Fewer could come right by chance on other values


class Stacked(Operation):
    noun: ClassVar[str]  # for one of its products

    def has_axis(self, operand: str) -> bool:
        raise NotImplementedError

    def varied(self, a: "Tensor", b: "Tensor", shape: Shape) -> tuple["Tensor", "Tensor"]:
        """Each has the rows of A and the columns of B rolled by its own index."""
        a = _rolled(a, shape.count) if self.has_axis("a") else a
        return a, _rolled(b.t(), shape.count).mT

    def arranged(self, stored: Operands, shape: Shape) -> Operands:
        """Operands of one product are repeated."""
        if stored["b"].dim() > 2:
            return stored
        return {
            name: _repeated(item, shape.count) if self.has_axis(name) else item
            for name, item in stored.items()
        }

    def range_probes(self, draws: "Draws", shape: Shape) -> Iterator[Probe]:
        """With a size and a mean for each product, so that no two share a scale or a zero."""
        yield from super().range_probes(draws, shape)
        a, b = (draws.of_size(draws.normal, size) for size in self.sizes(shape)[:2])
        for matrix in (a, b):
            for turn in range(1, 3) if matrix.dim() > 2 else ():
                matrix[turn::3].add_(turn / 4).mul_(2.0**-turn)
        yield Probe(self.format.quantised(a, b), lambda _: None, exact=False)

    def explain(self, seen: Evidence, operands: Operands, shape: Shape) -> Fault | None:
        return self._mixes_up(seen, operands, shape) or super().explain(seen, operands, shape)

    def _mixes_up(self, seen: Evidence, operands: Operands, shape: Shape) -> Fault | None:
        """If it is right once an operand is the same for every product."""
        if int(seen.wrong.sum()) < _ENOUGH_TO_BLAME:
            return None
        alike = {n: _repeated(x[0], shape.count) for n, x in operands.items() if self.has_axis(n)}
        names = [name for name in alike if not alike[name].double().equal(operands[name].double())]
        sides = [[name for name in names if belongs_to_a(name) == of_a] for of_a in (True, False)]
        suspects = [*([name] for name in names), *sides, names]
        for suspect in dict.fromkeys(map(tuple, filter(None, suspects))):
            changed = operands | {name: alike[name] for name in suspect}
            if seen.passes(changed):
                what = " and ".join(name.upper() if len(name) == 1 else name for name in suspect)
                how = f"takes {what} from the wrong {self.noun}"
                if seen.fits(self.sums(changed, shape)[0].value, 0):
                    how = f"uses the first {self.noun}'s {what} for all"
                return Fault(
                    self.leading_axis,
                    f"It {how}: it is wrong in {seen.where} ({seen.example}), and right when every "
                    f"{self.noun} has the same {what}.",
                )
        return None


def _repeated(item: "Tensor", count: int) -> "Tensor":
    return item.expand(count, *item.shape).contiguous()


def _rolled(matrix: "Tensor", count: int) -> "Tensor":
    """Every second one is negated too, so that they differ even with one row."""
    import torch

    turns, rows = (torch.arange(size, device=matrix.device) for size in (count, len(matrix)))
    rolled = matrix[(rows + turns[:, None]) % len(matrix)]
    rolled[1::2] = 0 - rolled[1::2]
    return rolled
