"""Track the speed and accuracy of matrix multiplies across library releases."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gemmbench.asv_plugin.suite import Suite
    from gemmbench.backends.cuda.library import load_cuda
    from gemmbench.judge.assertion import assert_correct
    from gemmbench.kernels.kernel import kernel
    from gemmbench.support.errors import Unsupported
    from gemmbench.workloads.recording.block import capture

__version__ = "0.1.0"
__all__ = ["Suite", "Unsupported", "assert_correct", "capture", "kernel", "load_cuda"]

_HOMES = {
    "Suite": "asv_plugin.suite",
    "Unsupported": "support.errors",
    "assert_correct": "judge.assertion",
    "capture": "workloads.recording.block",
    "kernel": "kernels.kernel",
    "load_cuda": "backends.cuda.library",
}


def __getattr__(name: str) -> object:
    """Imported on first use, so that the command line starts at once."""
    if name not in _HOMES:
        raise AttributeError(f"module 'gemmbench' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"gemmbench.{_HOMES[name]}"), name)
    return globals()[name]
