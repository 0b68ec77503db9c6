"""Making torch.compile run a program eagerly, since compiled kernels bypass ATen."""

import functools
import sys
from collections.abc import Callable
from typing import Any

# torch.cond and flex_attention call torch.compile to find the tensors that a callback closes over.
# Without that they fail, or silently give those tensors no gradient.
_NEEDS_TRACING = ("torch._higher_order_ops", "torch.nn.attention.flex_attention")


def compiling(allowed: bool) -> Any:
    """A context. Not by TORCHDYNAMO_DISABLE, which renames a compiled model's parameters."""
    dynamo = sys.modules["torch._dynamo"]
    if hasattr(dynamo, "set_stance"):  # from torch 2.6
        return dynamo.set_stance("default" if allowed else "force_eager")
    return dynamo.config.patch(disable=not allowed)


def compile_only_for_torch(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Stands around torch.compile, two frames from its caller."""
    compiled = original(*args, **kwargs)
    if not sys._getframe(2).f_globals.get("__name__", "").startswith(_NEEDS_TRACING):
        return compiled

    @functools.wraps(compiled)
    def traced(*args: Any, **kwargs: Any) -> Any:
        with compiling(True):
            return compiled(*args, **kwargs)

    return traced
