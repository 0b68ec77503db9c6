"""The kernel that makes a product's own call. Only a worker needs it."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gemmbench.backends.replay import flags
from gemmbench.backends.replay.declarations import declarations_of, extras_of
from gemmbench.backends.torch.flags import Setting, applied
from gemmbench.kernels.kernel import Kernel
from gemmbench.model.product import Product
from gemmbench.model.replay import ReplaySpec
from gemmbench.ops.base.operation import Operation
from gemmbench.support.errors import Unsupported

_KEYWORDS = ("beta", "alpha", "use_gelu")  # which the schemas take only by name, as they do `out`
# How torch says that this build or device has no such kernel at all.
_NO_KERNEL = re.compile(
    "not implemented for|(only|not).supported|Could not run 'aten", re.IGNORECASE
)


def keywords_of(product: Product) -> dict[str, Any]:
    return {name: value for name, value in product.options if name in _KEYWORDS}


@dataclass(frozen=True)
class _Replay(Kernel):
    spec: ReplaySpec

    @cached_property
    def operation(self) -> Operation:
        from gemmbench.backends.replay.operations import operation_of

        return operation_of(self.spec.product, super().operation)


def replay_of(spec: ReplaySpec) -> Kernel:
    """Raises Unsupported if this torch lacks the operator, or a switch that was set."""
    call, options = _Call(spec.product), declarations_of(spec.product)
    control = one_product if extras_of(spec.product).groups_divide else None
    return _Replay(spec, call.run, call.prepare, call.finish, control, options=options)


def one_product(a: Any, b: Any, offsets: Any) -> Any:
    """The control for groups that divide K or N, with the same FLOPs."""
    return (a[0] if a.dim() == 3 else a) @ b


class _Call:
    def __init__(self, product: Product) -> None:
        import torch

        self._product, self._keywords = product, keywords_of(product)
        packet = getattr(torch.ops.aten, product.operator, None)
        self._operator: Any = getattr(packet, product.overload, None)
        if self._operator is None:
            raise Unsupported(f"this torch has no aten::{product.operator}.{product.overload}")
        self._changes: list[Setting] = flags.changes(product)
        self._has_out = product.tensor("out") is not None
        self._is_own_shape = True

    def prepare(self, *operands: Any) -> tuple[Any, ...]:
        """The operator's arguments in its own order, and then any `out`."""
        import torch

        from gemmbench.backends.replay.arguments import has_own_shape, named, tensors_of

        by_name = named(self._product, operands)
        self._is_own_shape = has_own_shape(self._product, by_name)
        tensors = dict(zip(self._product.tensors, tensors_of(self._product, by_name), strict=True))
        given = self._product.arguments(tensors.__getitem__, lambda name: getattr(torch, name))
        taken = self._operator._schema.arguments
        if unknown := given.keys() - {argument.name for argument in taken}:
            raise Unsupported(f"this torch's {self._operator} takes no {min(unknown)}")
        in_order = (argument for argument in taken if argument.name not in _KEYWORDS)
        return tuple(given.get(argument.name, argument.default_value) for argument in in_order)

    def run(self, *arguments: Any) -> Any:
        try:
            if not self._changes:
                return self._call(arguments)
            with applied(self._changes):
                return self._call(arguments)
        except (RuntimeError, ValueError) as error:
            if self._is_a_limit(error):
                sentence = re.split(r"\n|\. ", str(error))[0]
                raise Unsupported(f"torch declines it here: {sentence:.200}") from None
            raise

    def finish(self, result: Any, a: Any) -> Any:
        if len(self._product.b.sizes) == 1:
            return result.view(-1, 1)
        # Nothing is written past the last group.
        return result[: len(a)] if result.dim() == a.dim() == 2 else result

    def _call(self, arguments: tuple[Any, ...]) -> Any:
        if self._has_out:
            return self._operator(*arguments[:-1], out=arguments[-1], **self._keywords)
        return self._operator(*arguments, **self._keywords)

    def _is_a_limit(self, error: Exception) -> bool:
        """The private operators take only some shapes, and a probe's need not be among them."""
        is_private = self._product.operator.startswith("_") and "memory" not in str(error)
        return bool(_NO_KERNEL.search(str(error))) or (is_private and not self._is_own_shape)
