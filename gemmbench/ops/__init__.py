"""What is computed from the operands. Each module here that has an OPERATION adds one."""

import functools
from collections.abc import Mapping
from typing import Any

from gemmbench.ops.base.operation import Operation
from gemmbench.support.declarations import exported, one_of


@functools.cache
def kinds() -> list[type[Operation]]:
    return exported(__name__, "OPERATION")


def chosen(options: Mapping[str, Any]) -> type[Operation]:
    """By `op=`. Without that, a kernel is a plain product unless it brings its own reference."""
    by_name = {kind.name: kind for kind in kinds()}
    default = "custom" if options.get("reference") or options.get("inputs") else "plain"
    return by_name[one_of("op", options.get("op") or default, by_name)]
