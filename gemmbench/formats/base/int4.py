"""What signed and unsigned INT4 weights share: a scale, and perhaps a zero, for each group."""

from typing import TYPE_CHECKING

from gemmbench.formats.base.accumulators import ROUNDING_NOISE
from gemmbench.formats.base.format import Decoded, Format
from gemmbench.formats.base.numbers import INT4
from gemmbench.formats.base.probes import Operands
from gemmbench.formats.base.weights import Weights, scale_type
from gemmbench.model.spec import Option
from gemmbench.support.errors import UsageError

if TYPE_CHECKING:
    from torch import Tensor

_USUAL_GROUP = 128


class Int4Weights(Weights):
    code, headroom = INT4, 4

    def __init__(
        self,
        activations: Format,
        *,
        scale_dtype: object = None,
        zeros: bool = True,
        group: int = _USUAL_GROUP,
    ) -> None:
        if type(group) is not int or group < 1:
            raise UsageError(f"group must be a positive whole number, not {group!r}.")
        super().__init__(activations, group, scale_type(activations, scale_dtype))
        self.has_zeros = bool(zeros)

    @property
    def declared(self) -> dict[str, Option]:
        declared = super().declared | {"scale_dtype": self.scale.name}
        if not self.has_zeros:
            declared["zeros"] = False
        if self.block.rows != _USUAL_GROUP:
            declared["group"] = self.block.rows
        return declared

    def largest_terms(self, operands: Operands) -> "Tensor":
        """For each group, the most that decoding one weight rounds."""
        raise NotImplementedError

    def storage_error(self, operands: Operands, decoded: Decoded) -> "Tensor":
        """Weights are rounded to the activations' type, and those of one group can round alike."""
        groups = decoded.a.unflatten(-1, (-1, self.block.rows))
        weight = groups.square().sum(-1) + groups.sum(-1).square()
        variance = decoded.multiply(weight, self.largest_terms(operands).square())
        return variance.sqrt_().mul_(ROUNDING_NOISE * max(self.a.unit, self.scale.unit))
