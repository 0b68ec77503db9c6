"""The products that a program ran, each as one call of an ATen operator."""

import itertools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

# cuBLASLt chooses its kernel by each pointer's alignment, up to this many bytes.
FULL_ALIGNMENT = 256


class Operands(NamedTuple):
    """Which of an operator's arguments are A, B and what is added to their product."""

    a: str = "self"
    b: str = "mat2"
    bias: str = "bias"


# Every operator that a workload may name. Nothing else is ever called on a file's word.
OPERATORS = {
    "mm": Operands(),
    "bmm": Operands(),
    "mv": Operands(b="vec"),
    "dot": Operands(b="tensor"),
    "vdot": Operands(b="other"),
    "addmm": Operands("mat1", "mat2", "self"),
    "addmm_": Operands("mat1", "mat2", "self"),
    "_addmm_activation": Operands("mat1", "mat2", "self"),
    "baddbmm": Operands("batch1", "batch2", "self"),
    "baddbmm_": Operands("batch1", "batch2", "self"),
    "addbmm": Operands("batch1", "batch2", "self"),
    "addbmm_": Operands("batch1", "batch2", "self"),
    "addmv": Operands("mat", "vec", "self"),
    "addmv_": Operands("mat", "vec", "self"),
    "_int_mm": Operands(),
    "_scaled_mm": Operands(),
    "_scaled_mm_v2": Operands(),
    "_grouped_mm": Operands(),
    "_scaled_grouped_mm": Operands(),
    "_scaled_grouped_mm_v2": Operands(),
    "_weight_int4pack_mm": Operands(),
    "_weight_int4pack_mm_for_cpu": Operands(),
    "_weight_int8pack_mm": Operands(),
}
Overload = Literal["default", "out", "dtype", "dtype_out"]
Value = bool | int | float | str | tuple[int, ...] | None


@dataclass(frozen=True)
class Tensor:
    """A tensor argument, without its values."""

    name: str  # in the operator's schema. The tensors of a list share one
    dtype: str  # as torch names it, such as bfloat16
    sizes: tuple[int, ...]
    strides: tuple[int, ...]  # in elements
    alignment: int = FULL_ALIGNMENT  # the largest power of two that divides its address

    @property
    def layout(self) -> str:
        """Of the last two dimensions: row, column, or strided if neither is dense."""
        if not self.strides or self.strides[-1] == 1:
            return "row"
        return "column" if self.strides[-2:-1] == (1,) else "strided"


@dataclass(frozen=True)
class Flags:
    """torch's global switches. Those that cannot affect a product keep these, torch's defaults."""

    fp32_precision: Literal["ieee", "tf32", "bf16"] = "ieee"
    # allow_fp16_ or allow_bf16_reduced_precision_reduction, whichever the operands' type reads.
    reduced_precision_reduction: bool = True
    split_k: bool = True  # the second half of that switch, from torch 2.10
    fp16_accumulation: bool = False
    blas: Literal["default", "cublaslt"] = "default"  # preferred_blas_library
    mkldnn: bool = True


@dataclass(frozen=True)
class Product:
    """One call as it ran. Two are equal if they ran alike, however often."""

    operator: str  # a key of OPERATORS
    tensors: tuple[Tensor, ...]
    # The other arguments by name, unless they had their defaults. Only a dtype is text.
    options: tuple[tuple[str, Value], ...] = ()
    overload: Overload = "default"
    group_sizes: tuple[int, ...] = ()  # the steps between the offsets of a grouped product
    flags: Flags = Flags()
    device: str = "cpu"  # its type, with no index
    calls: int = field(default=1, compare=False)
    # Only a trace knows these two: the time of all its calls, and the GPU kernels of one.
    seconds: float | None = field(default=None, compare=False)
    launches: tuple[str, ...] = field(default=(), compare=False)

    def tensor(self, name: str) -> Tensor | None:
        return next((tensor for tensor in self.tensors if tensor.name == name), None)

    def _required(self, name: str) -> Tensor:
        if tensor := self.tensor(name):
            return tensor
        raise ValueError(f"{self.operator} needs a tensor named {name!r}")

    @property
    def a(self) -> Tensor:
        return self._required(OPERATORS[self.operator].a)

    @property
    def b(self) -> Tensor:
        return self._required(OPERATORS[self.operator].b)

    @property
    def bias(self) -> Tensor | None:
        """What is added: a vector, or a whole matrix. With a beta of 0 it is never read."""
        unread = dict(self.options).get("beta") == 0
        return None if unread else self.tensor(OPERATORS[self.operator].bias)

    @property
    def is_grouped(self) -> bool:
        return "grouped" in self.operator

    @property
    def offsets(self) -> tuple[int, ...]:
        """The values of the tensor `offs`."""
        return tuple(itertools.accumulate(self.group_sizes))

    @property
    def mnk(self) -> tuple[int, int, int]:
        """Of one matrix in a batch. The dimension that groups divide counts all of them."""
        m, k = (1, *self.a.sizes)[-2:]
        if "int4pack" in self.operator:  # B is packed, but its scales are [K/group, N, 2]
            return m, self._required("qScaleAndZeros").sizes[1], k
        if "int8pack" in self.operator:
            return m, self.b.sizes[0], k
        n = self.b.sizes[-1] if len(self.b.sizes) > 1 else 1
        return m, n, k * (2 if self.a.dtype == "float4_e2m1fn_x2" else 1)

    @property
    def batch(self) -> int:
        return self.a.sizes[0] if len(self.a.sizes) == 3 and not self.is_grouped else 1

    @property
    def groups(self) -> int:
        return (len(self.group_sizes) or self.a.sizes[0]) if self.is_grouped else 1

    @property
    def divided_axis(self) -> int:
        """Which of M, N and K the groups divide. It is K in the gradient of experts' weights."""
        return 1 if len(self.a.sizes) == 3 else 0 if len(self.b.sizes) == 3 else 2

    @property
    def divided_size(self) -> int:
        return self.mnk[self.divided_axis]

    @property
    def flops(self) -> int:
        """Of one call."""
        whole = 2 * math.prod(self.mnk)
        if self.group_sizes:  # nothing runs past the last offset
            return whole * sum(self.group_sizes) // self.divided_size
        return whole * self.batch * self.groups

    def arguments(
        self, make_tensor: Callable[[Tensor], object], find_dtype: Callable[[str], object]
    ) -> dict[str, object]:
        """The keyword arguments for torch.ops.aten.OPERATOR.OVERLOAD."""
        found: dict[str, object] = {
            name: find_dtype(value) if isinstance(value, str) else value
            for name, value in self.options
        }
        if self.operator == "_scaled_mm_v2":  # whose schema has no defaults for these
            found = {"bias": None, "out_dtype": None} | found
        for name in dict.fromkeys(tensor.name for tensor in self.tensors):
            made = [make_tensor(tensor) for tensor in self.tensors if tensor.name == name]
            is_list = self.operator.endswith("_v2") and name.startswith("scale_")
            found[name] = made if is_list else made[0]
        return found


@dataclass(frozen=True)
class LeftOut:
    """Work that multiplies, or may, and cannot be replayed."""

    name: str
    reason: str  # such as "fused attention"
    calls: int
    share: float | None = None  # of all the time in a trace, from 0 to 1


@dataclass(frozen=True)
class Workload:
    products: tuple[Product, ...]  # all different, those with the most arithmetic first
    left_out: tuple[LeftOut, ...] = ()
    source: Literal["capture", "trace", "model"] = "capture"
    notes: tuple[str, ...] = ()  # what a reader should know, such as that the program crashed


def merged(products: Iterable[Product]) -> tuple[Product, ...]:
    """Equal products as one with their calls added, and those with the most arithmetic first."""
    found: dict[Product, Product] = {}
    for product in products:
        total = product
        if known := found.get(product):
            times = [part.seconds for part in (known, product) if part.seconds is not None]
            total = replace(
                known, calls=known.calls + product.calls, seconds=sum(times) if times else None
            )
        found[product] = total
    return tuple(sorted(found.values(), key=lambda product: -product.flops * product.calls))


def merged_left_out(rows: Iterable[LeftOut]) -> tuple[LeftOut, ...]:
    """One row for each name and reason, the largest first."""
    found: dict[tuple[str, str], LeftOut] = {}
    for row in rows:
        total = row
        if known := found.get((row.name, row.reason)):
            share = None if known.share is None or row.share is None else known.share + row.share
            total = LeftOut(row.name, row.reason, known.calls + row.calls, share)
        found[row.name, row.reason] = total
    return tuple(sorted(found.values(), key=lambda row: (-(row.share or 0), -row.calls, row.name)))


def even_groups(total: int, count: int) -> tuple[int, ...]:
    return tuple(total // count + (group < total % count) for group in range(count))
