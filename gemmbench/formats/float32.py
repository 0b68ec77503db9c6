"""float32, for which a kernel may claim less than the type's own precision."""

from gemmbench import formats
from gemmbench.formats.base.format import Control, Format
from gemmbench.formats.base.numbers import FLOAT32, Precision
from gemmbench.support.declarations import one_of

# Each with the mode that multiplies, and the control.
_CLAIMS = {
    # Splitting each input in two TF32 halves keeps 21 bits, and is as accurate as float32 sums.
    Precision("float32", 21, may_truncate=True, keeps_subnormals=True): ("float32", "float32"),
    Precision("tf32x3", 20, may_truncate=True): ("tf32", "float32"),
    Precision("tf32", 10, may_truncate=True): ("tf32", "tf32"),
}


class Float32(Format):
    name, a = FLOAT32.name, FLOAT32

    def __init__(self, *, precision: str = name) -> None:
        claims = dict(_CLAIMS)
        for dtype, number in formats.floats().items():
            if number.size < self.a.size:  # it converts its inputs to that type
                narrow = formats.declare(dtype, {})
                claims[narrow.precision._replace(range_of=number)] = narrow.math, "tf32"
        by_name = {claim.name: claim for claim in claims}
        self._precision = by_name[one_of("precision", precision, by_name)]
        self.math, control = claims[self._precision]
        self.controls = (Control(f"cublas-{control}", self.name, tf32=control == "tf32"),)

    @property
    def precision(self) -> Precision:
        return self._precision


FORMAT = Float32
