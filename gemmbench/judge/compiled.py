"""Keeping a torch.compile function compiled, however many shapes the probes bring."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

# Past its limit, Dynamo runs a function eagerly and raises nothing.
_LIMITS = (
    *("recompile_limit", "accumulated_recompile_limit"),
    *("cache_size_limit", "accumulated_cache_size_limit"),  # their names before torch 2.7
)
_UNLIMITED = 2**30

_lifted: dict[str, int] = {}
_case: object = None
_count_at_reset = 0


def is_loaded() -> bool:
    return "torch._dynamo.utils" in sys.modules


def compilations() -> int:
    """How many graphs Dynamo has made since `begin` last gave it a clean slate."""
    return _count() - _count_at_reset


def lift_limits() -> None:
    if config := sys.modules.get("torch._dynamo.config"):
        for name in _LIMITS:
            if (limit := getattr(config, name, _UNLIMITED)) < _UNLIMITED:
                _lifted[name] = limit
                setattr(config, name, _UNLIMITED)


def begin(case: object) -> None:
    """Compiles each case afresh. After other shapes it would get code for any size."""
    global _case, _count_at_reset
    if case != _case and compilations():
        dynamo: Any = sys.modules["torch._dynamo"]
        dynamo.reset()
        _count_at_reset = _count()
    _case = case


@contextlib.contextmanager
def own_session() -> Iterator[None]:
    """In a user's process: what was compiled before is not counted, and the limits are put back."""
    global _count_at_reset
    _count_at_reset = _count()
    try:
        yield
    finally:
        for name, limit in _lifted.items():
            setattr(sys.modules["torch._dynamo.config"], name, limit)
        _lifted.clear()


def _count() -> int:
    counters = getattr(sys.modules.get("torch._dynamo.utils"), "counters", None)
    return int(counters["stats"]["unique_graphs"]) if counters is not None else 0
