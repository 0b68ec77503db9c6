"""Element types, and the precisions that a kernel can claim."""

import math
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import torch


class Number(NamedTuple):
    name: str  # torch's
    fraction_bits: int
    min_exponent: int  # of a normal number
    largest: float
    size: int  # in bytes
    has_infinity: bool = True

    @property
    def max_exponent(self) -> int:
        return math.frexp(self.largest)[1] - 1

    @property
    def unit(self) -> float:
        """The largest relative error of one rounding to nearest."""
        return 2.0 ** -(self.fraction_bits + 1)

    @property
    def dtype(self) -> "torch.dtype":
        import torch

        dtype: torch.dtype = getattr(torch, self.name)
        return dtype

    def cast(self, values: "torch.Tensor") -> "torch.Tensor":
        # By way of float32, since not every torch converts float64 to a narrow type alike.
        narrowed = values.float() if self.size <= 4 else values
        if not self.has_infinity:
            narrowed = narrowed.clamp(-self.largest, self.largest)
        return narrowed.to(self.dtype).contiguous()

    def read(self, stored: "torch.Tensor") -> "torch.Tensor":
        """The values that `cast` stored, in float64."""
        return stored.double()

    def rounded(self, values: "torch.Tensor") -> "torch.Tensor":
        return self.read(self.cast(values))

    @property
    def largest_whole(self) -> int:
        """Every whole number up to this is exact."""
        return int(min(self.largest, 2 ** (self.fraction_bits + 1)))

    def every_value(self, device: object) -> "torch.Tensor":
        """Of a type of one byte or less: what each finite code stands for."""
        import torch

        codes = torch.arange(256, device=str(device)).to(torch.uint8)
        values = self.read(codes.view(self.dtype))
        return values[values.isfinite()]


class Integer(Number):
    """In two's complement, so that it reaches one further below zero than above."""

    def cast(self, values: "torch.Tensor") -> "torch.Tensor":
        whole = values.nan_to_num().round().clamp(-self.largest - 1, self.largest)
        return whole.to(self.dtype).contiguous()

    @property
    def largest_whole(self) -> int:
        return int(self.largest)

    def every_value(self, device: object) -> "torch.Tensor":
        import torch

        return torch.arange(-self.largest - 1, self.largest + 1, device=str(device)).double()


class _E2M1(Number):
    """One code to a byte: a sign bit, and then three that index the magnitudes."""

    def cast(self, values: "torch.Tensor") -> "torch.Tensor":
        import torch

        sizes = values.new_tensor(_E2M1_MAGNITUDES)
        codes = torch.bucketize(values.abs().contiguous(), (sizes[1:] + sizes[:-1]) / 2)
        return (codes + 8 * values.signbit()).to(self.dtype).contiguous()

    def read(self, stored: "torch.Tensor") -> "torch.Tensor":
        return self.every_value(stored.device)[stored.long()]

    def every_value(self, device: object) -> "torch.Tensor":
        import torch

        sizes = torch.tensor(_E2M1_MAGNITUDES, dtype=torch.float64, device=str(device))
        return torch.cat([sizes, -sizes])


class _E8M0(Number):
    """A byte that stands for 2^(byte − 127)."""

    def cast(self, values: "torch.Tensor") -> "torch.Tensor":
        """Upwards, so that nothing overflows when it is divided by the result."""
        mantissa, exponent = values.clamp(2.0**-127, self.largest).frexp()
        return (exponent + 127 - (mantissa == 0.5).int()).to(self.dtype).contiguous()

    def read(self, stored: "torch.Tensor") -> "torch.Tensor":
        import torch

        return (stored.long() + (1023 - 127) << 52).view(torch.float64)


_E2M1_MAGNITUDES = (0, 0.5, 1, 1.5, 2, 3, 4, 6)
E2M1: Number = _E2M1(
    "uint8", fraction_bits=1, min_exponent=0, largest=6, size=1, has_infinity=False
)
E8M0: Number = _E8M0("uint8", 0, min_exponent=-126, largest=2.0**127, size=1, has_infinity=False)
E4M3 = Number("float8_e4m3fn", 3, min_exponent=-6, largest=448.0, size=1, has_infinity=False)
FLOAT32 = Number("float32", 23, min_exponent=-126, largest=(2 - 2**-23) * 2.0**127, size=4)
INT4 = Integer("int8", fraction_bits=0, min_exponent=0, largest=7, size=1, has_infinity=False)
INT8 = INT4._replace(largest=127)
INT32 = Integer("int32", 30, min_exponent=0, largest=2**31 - 1, size=4, has_infinity=False)


class Precision(NamedTuple):
    """What a kernel must keep of its inputs."""

    name: str
    least_bits: int  # the fewest fraction bits that honour the claim
    may_truncate: bool = False
    keeps_subnormals: bool = False
    range_of: Number | None = None  # a type of less range than the inputs' own
