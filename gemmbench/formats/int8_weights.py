"""INT8 weights, with a scale for each column."""

from gemmbench.formats.base.blocks import WHOLE
from gemmbench.formats.base.code_probes import Misreadings
from gemmbench.formats.base.format import Format
from gemmbench.formats.base.numbers import INT8
from gemmbench.formats.base.weights import Weights, scale_type
from gemmbench.model.spec import Option

_MISREADINGS: Misreadings = {
    "its codes are read as unsigned": lambda codes: codes % 256,
    "its codes are off by 128": lambda codes: codes + 128,
}


class Int8Weights(Weights):
    name, title, code, misreadings = "int8", "INT8", INT8, _MISREADINGS
    least_bits = 6
    scales_advice = "There is one for each column, of either sign."

    def __init__(self, activations: Format, *, scale_dtype: object = None) -> None:
        super().__init__(activations, WHOLE, scale_type(activations, scale_dtype))

    @property
    def declared(self) -> dict[str, Option]:
        return super().declared | {"scale_dtype": self.scale.name}


FORMAT = Int8Weights
