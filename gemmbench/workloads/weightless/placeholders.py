"""Running a model's code on tensors that have sizes and no values.

Weights and activations are on torch's meta device. But a model branches and loops on its masks,
positions and routing, so tensors of integers and booleans are real, on the CPU. Where one would
have come from the weights, it gets values that spread the tokens evenly.
"""

import contextlib
import math
from collections.abc import Sequence
from typing import Any
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from gemmbench.model.product import OPERATORS, LeftOut
from gemmbench.workloads import missed
from gemmbench.workloads.recording.calls import described, named_arguments
from gemmbench.workloads.recording.tally import Tally

aten = torch.ops.aten
_META = torch.device("meta")
_AUTOCAST_INIT = torch.autocast.__init__
_MOST_REAL_FLOATS = 2**16  # small tensors of floats stay real, since constructors read some
_MOST_REAL_INTEGERS = 2**26  # more than any routing needs. A long prompt's mask has billions
# These take the sizes of their result from the values of their indices.
_INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)


class Placeholders(TorchDispatchMode):
    """Counts each product as if it ran on `device`."""

    def __init__(self, tally: Tally, device: str) -> None:
        super().__init__()
        self._tally, self._device = tally, device
        # torch works out most results' sizes in Python, slowly, and every layer asks the same.
        self._results: dict[object, tuple[torch.Size, tuple[int, ...], torch.dtype]] = {}
        self._patches = contextlib.ExitStack()

    def __enter__(self) -> "Placeholders":
        patch = self._patches.enter_context
        # On meta tensors, attention would become products that no real device runs.
        patch(mock.patch("torch.nn.functional.scaled_dot_product_attention", self._fused_attention))
        patch(mock.patch.object(torch.autocast, "__init__", _init_autocast))
        super().__enter__()
        return self

    def __exit__(self, *details: Any) -> None:
        self._patches.close()
        super().__exit__(*details)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # nothing here is compiled, and guarding against that imports the compiler

    def _fused_attention(self, query: Any, key: Any, value: Any, *args: Any, **kwargs: Any) -> Any:
        self._tally.add(LeftOut("scaled_dot_product_attention", missed.ATTENTION, 1))
        return _Attention.apply(query, key, value)

    def __torch_dispatch__(
        self, op: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs, name = kwargs or {}, op._schema.name
        if name.removeprefix("aten::") in OPERATORS:
            return self._product(op, args, kwargs)
        if reason := missed.why_missed(name):
            self._tally.add(LeftOut(name, reason, 1))
        inputs = _metadata((args, tuple(kwargs.items())))
        if known := self._results.get((op, inputs)):
            return torch.empty_strided(*known[:2], dtype=known[2], device=_META)
        tensors = _tensors((*args, *kwargs.values()))
        if not tensors:
            return _made(op, args, kwargs)
        if not any(tensor.is_meta for tensor in tensors) and not _grows_large(op, tensors):
            return _with_values(op, args, kwargs)
        if op.is_view and all(tensor.is_meta for tensor in tensors):
            return op(*args, **kwargs)
        result = _without_values(op, args, kwargs)
        is_new = torch.is_tensor(result) and not (op.is_view or op._schema.is_mutable)
        if is_new and result.is_meta and op.overloadpacket not in _INDEXING:
            self._results[op, inputs] = (result.shape, result.stride(), result.dtype)
        return result

    def _product(self, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        # Offsets too, so that groups are even where a model routes by a table in its weights.
        args, kwargs = _on_meta((args, kwargs))
        if entry := described(op, named_arguments(op, args, kwargs), self._device):
            self._tally.add(entry)
        if op._schema.name == "aten::_grouped_mm":
            return _grouped_output(*args[:3])
        return op(*args, **kwargs)


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, query: Any, key: Any, value: Any) -> Any:
        context.inputs = (query, key, value)
        return query.new_empty(*query.shape[:-1], value.shape[-1])

    @staticmethod
    def backward(context: Any, *gradients: Any) -> Any:
        return tuple(map(torch.empty_like, context.inputs))


def _init_autocast(self: Any, device_type: str, *args: Any, **kwargs: Any) -> None:
    """Models turn autocast off for their tensors' device, and torch has none for meta."""
    _AUTOCAST_INIT(self, "cpu" if device_type == "meta" else device_type, *args, **kwargs)


def _tensors(values: Sequence[Any]) -> list[torch.Tensor]:
    lists = (value if isinstance(value, list | tuple) else [value] for value in values)
    return [item for items in lists for item in items if isinstance(item, torch.Tensor)]


def _metadata(value: Any) -> object:
    if isinstance(value, torch.Tensor):
        return value.shape, value.stride(), value.dtype, value.is_meta
    if isinstance(value, list | tuple):
        return tuple(map(_metadata, value))
    return type(value), value


def _on_meta(values: Any) -> Any:
    return tree_map_only(torch.Tensor, lambda t: t if t.is_meta else t.to(_META), values)


def _is_whole(dtype: torch.dtype) -> bool:
    return not (dtype.is_floating_point or dtype.is_complex)


def _made(op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """By an operator that takes no tensor, such as torch.zeros."""
    if not any(argument.name == "device" for argument in op._schema.arguments):
        return op(*args, **kwargs)
    made = op(*args, **kwargs | {"device": _META})
    if _is_whole(made.dtype):
        is_real = made.numel() <= _MOST_REAL_INTEGERS
    else:
        is_weight = kwargs.get("device") == _META or op.overloadpacket is aten.empty
        is_real = not is_weight and made.numel() <= _MOST_REAL_FLOATS
    return op(*args, **kwargs | {"device": torch.device("cpu")}) if is_real else made


def _grows_large(op: Any, tensors: list[torch.Tensor]) -> bool:
    """As when a column of positions is compared with a row of them."""
    if torch.Tag.pointwise not in op.tags:
        return False
    return math.prod(torch.broadcast_shapes(*(t.shape for t in tensors))) > _MOST_REAL_INTEGERS


def _with_values(op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if kwargs.get("device") == _META and _is_whole(kwargs.get("dtype") or args[0].dtype):
        kwargs = kwargs | {"device": torch.device("cpu")}
    if op is aten.histc.default:  # which counts integers only on a GPU
        return op(args[0].double(), *args[1:], **kwargs).to(args[0].dtype)
    return op(*args, **kwargs)


def _without_values(op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    first = args[0]
    if op is aten._local_scalar_dense.default:
        return 0 if _is_whole(first.dtype) else 1.0
    if op._schema.is_mutable and isinstance(first, torch.Tensor) and not first.is_meta:
        return first  # it keeps the values that it had
    if op.overloadpacket in _INDEXING:
        return op(_on_meta(first), args[1], *_on_meta(args[2:]), **kwargs)
    if kwargs.get("device") is not None:
        kwargs = kwargs | {"device": _META}
    result = op(*_on_meta(args), **_on_meta(kwargs))
    return tree_map_only(torch.Tensor, lambda tensor: _with_guesses(op, args, tensor), result)


def _with_guesses(op: Any, args: Sequence[Any], result: torch.Tensor) -> torch.Tensor:
    if not _is_whole(result.dtype) or result.numel() > _MOST_REAL_INTEGERS:
        return result
    if op.overloadpacket in (aten.topk, aten.argmax, aten.max, aten.sort) and result.numel():
        dimension = named_arguments(op, args, {}).get("dim", -1)
        choices = args[0].shape[dimension] if args[0].dim() else 1
        return (torch.arange(result.numel()) % choices).view(result.shape)
    fill = torch.ones if op.overloadpacket in (aten.ones_like, aten.new_ones) else torch.zeros
    return fill(result.shape, dtype=result.dtype)


def _grouped_output(a: torch.Tensor, b: torch.Tensor, offsets: Any = None) -> torch.Tensor:
    """torch's own rule for meta tensors takes only bfloat16, though real devices take more."""
    count = [len(offsets)] if a.dim() == b.dim() == 2 else [len(a)] if a.dim() == b.dim() else []
    return torch.empty(*count, a.shape[-2], b.shape[-1], dtype=a.dtype, device=_META)
