"""A workload's product as a kernel, and how much of a workload some cases stand for."""

from dataclasses import dataclass, field
from typing import NamedTuple

from gemmbench.model.problem import Shape
from gemmbench.model.product import Product, Workload
from gemmbench.model.spec import Spec


@dataclass(frozen=True, kw_only=True)
class ReplaySpec(Spec):
    """One kind of call of a torch operator. Each of its cases holds the product that it replays."""

    product: Product = field(compare=False, repr=False)
    # Its name without what only the product's own shape has, such as a stride. The probes have
    # other shapes, so replays that agree on this pass or fail them together.
    probed_as: str
    unsupported: str = ""  # why it cannot be replayed

    def why_not(self, shape: Shape, device: str) -> str | None:
        return self.unsupported or super().why_not(shape, device)


class Coverage(NamedTuple):
    products: int = 0  # of a workload, or the shapes of a model or a trace. 0 with neither
    replayed: bool = False  # each has one case, so that the cases' times add up to the whole
    workload: Workload | None = None  # with what no case stands for among its parts left out

    @property
    def notes(self) -> tuple[str, ...]:
        return self.workload.notes if self.workload else ()
