"""The judge's operands as the tensors that a product's operator takes, by the schema's names."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from gemmbench.backends.replay.declarations import adds_in_place, microscaled_format, scale_blocks
from gemmbench.backends.replay.specs import problem_of
from gemmbench.backends.replay.strides import laid_out
from gemmbench.backends.torch.quantised import pack_microscaled
from gemmbench.formats.base.probes import Operands
from gemmbench.model.product import OPERATORS, Product
from gemmbench.support.errors import Unsupported

_INT4_ZERO = 8  # torch stores each code raised by this


def named(product: Product, operands: Sequence[Tensor]) -> Operands:
    """The judge gives them in the order of docs/kernels.md."""
    names = ["a", "b"]
    names += ["scale_a", "scale_b"] * ("scaled" in product.operator)
    names += ["whole_a", "whole_b"] * (microscaled_format(product) == "nvfp4")
    names += ["scales"] * ("pack" in product.operator) + ["zeros"] * ("int4" in product.operator)
    names += ["offsets"] * bool(product.group_sizes) + ["bias"] * bool(product.bias)
    return dict(zip(names, operands, strict=True))


def has_own_shape(product: Product, operands: Operands) -> bool:
    """False for a probe, which has only the product's types and its order of dimensions."""
    shape, a, b = problem_of(product).shape, operands["a"], operands["b"]
    counts = [len(matrix) for matrix in (a, b) if matrix.dim() == 3]
    counts += [len(operands["offsets"])] if "offsets" in operands else []
    return (a.shape[-2], b.shape[-1], a.shape[-1], max(counts, default=0)) == (*shape, shape.count)


def tensors_of(product: Product, operands: Operands) -> list[Tensor]:
    """One for each of the product's."""
    own, a = has_own_shape(product, operands), operands["a"]
    given, tensors = _given(product, operands, own), {}
    for recorded in product.tensors:
        # NVFP4's scales come in lists: those of the blocks, and then the whole tensor's.
        name = f"whole {recorded.name}" if recorded.name in tensors else recorded.name
        values = given.get(name)
        if values is None:
            # NaN must not reach the result from an output, nor from a C whose beta is 0.
            sizes = recorded.sizes if own else _unread_sizes(product, recorded.name, operands)
            fill = 1 if recorded.name == "scale_result" else math.nan
            values = torch.full(sizes, fill, device=a.device).to(getattr(torch, recorded.dtype))
        values = _with_rank(values, len(recorded.sizes))
        tensors[name] = laid_out(values, recorded) if own else values
    if "out" in tensors and adds_in_place(product):
        tensors["out"] = tensors["self"]
    return list(tensors.values())


def _given(product: Product, operands: Operands, own: bool) -> dict[str, Tensor]:
    names, a, b = OPERATORS[product.operator], operands["a"], operands["b"]
    if (product.a.sizes[1:] == () and len(a) > 1) or (product.b.sizes[1:] == () and b.shape[1] > 1):
        raise Unsupported(f"{product.operator} takes a vector")
    if product.operator == "_int_mm" and len(b) == 1 and not own:
        # A CPU's is wrong there in torch 2.13, which says nothing of a model with a longer K.
        raise Unsupported("_int_mm is not probed where K is 1")
    given = {names.a: a, names.b: b}
    if "offsets" in operands:
        given["offs"] = operands["offsets"]
    if added := product.bias:
        in_place = adds_in_place(product)
        given[added.name] = operands["bias"].to(getattr(torch, added.dtype), copy=in_place)
    if "int4pack" in product.operator:
        given["qScaleAndZeros"] = torch.stack([operands["scales"], operands["zeros"]], dim=2)
        given[names.b] = _packed_int4(product, b)
    elif "int8pack" in product.operator:
        given |= {names.b: b.t(), "scales": operands["scales"]}
    elif microscaled_format(product):
        given |= _microscaled(product, operands, own)
    elif "scaled" in product.operator:
        given |= _scales(product, operands, own)
    return given


def _scales(product: Product, operands: Operands, own: bool) -> dict[str, Tensor]:
    scale_a, scale_b = operands["scale_a"], operands["scale_b"]
    of_a, of_b = scale_blocks(product)
    if isinstance(of_a, int) and not own:
        raise Unsupported("the strides of its block scales are known only at its own shape")
    if isinstance(of_a, int) and product.operator.endswith("_v2"):
        # There, scales for single rows or columns have K last, and those for squares have it first.
        scale_a = scale_a if of_a == 1 else scale_a.t()
        scale_b = scale_b.t() if of_b == 1 else scale_b
    return {"scale_a": scale_a, "scale_b": scale_b}


def _microscaled(product: Product, operands: Operands, own: bool) -> dict[str, Tensor]:
    if not own or product.device != "cuda":
        raise Unsupported("its scales are swizzled for a GPU, and only at its own shape")
    stored = (values for name, values in operands.items() if name != "bias")
    names = ("self", "mat2", "scale_a", "scale_b", "whole scale_a", "whole scale_b")
    packed = dict(zip(names, pack_microscaled(*stored), strict=False))
    for name in ("scale_a", "scale_b"):
        sizes = next(tensor.sizes for tensor in product.tensors if tensor.name == name)
        packed[name] = packed[name].view(-1, *sizes[1:])
    return packed


def _packed_int4(product: Product, codes: Tensor) -> Tensor:
    """By this torch's own packer, since each release may lay the weights out anew."""
    raised = (codes.t() + _INT4_ZERO).to(torch.uint8).contiguous()
    if product.operator.endswith("_for_cpu"):
        return torch._convert_weight_to_int4pack_for_cpu(raised.int(), 1)
    inner_k_tiles = 2 * product.b.sizes[-1]
    try:
        return torch._convert_weight_to_int4pack(
            raised[:, ::2] << 4 | raised[:, 1::2], inner_k_tiles
        )
    except RuntimeError:  # an older packer takes one code in each int32
        return torch._convert_weight_to_int4pack(raised.int(), inner_k_tiles)


def _unread_sizes(product: Product, name: str, operands: Operands) -> tuple[int, ...]:
    """At a probe's shape. torch resizes an empty output, and broadcasts a C of one element."""
    if name == "self" and product.operator.endswith("_"):
        batches = operands["a"].shape[:-2] if product.operator == "baddbmm_" else ()
        return (*batches, operands["a"].shape[-2], operands["b"].shape[-1])
    return (0,) if name == "out" else (1,)


def _with_rank(values: Tensor, rank: int) -> Tensor:
    """Dimensions of size 1 are dropped from the back, or added in front."""
    for axis in reversed(range(values.dim())):
        if values.dim() > rank and values.shape[axis] == 1:
            values = values.squeeze(axis)
    return values[(None,) * (rank - values.dim())]
