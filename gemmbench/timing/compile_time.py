"""How long Triton takes to compile a kernel from nothing."""

import gc
import os
import sys
import tempfile
import time
from unittest import mock

from gemmbench.judge.trials import Trial
from gemmbench.judge.under_test import KernelUnderTest


def cold_compile_seconds(tested: KernelUnderTest, trial: Trial) -> float | None:
    """How much longer a call takes when Triton has nothing cached, in memory or on disk."""
    if "triton" not in sys.modules or trial.tiled:
        return None
    jit_function = sys.modules["triton"].JITFunction
    gc.unfreeze()
    everything = gc.get_objects()
    gc.freeze()
    for function in everything:
        if issubclass(type(function), jit_function):
            getattr(function, "device_caches", getattr(function, "cache", {})).clear()
    seconds = []
    with tempfile.TemporaryDirectory() as empty:
        with mock.patch.dict(os.environ, TRITON_CACHE_DIR=empty):
            for _ in range(2):
                placed, began = tested.stage(trial), time.perf_counter()
                tested.run(trial, placed)
                seconds.append(time.perf_counter() - began)
        return round(seconds[0] - seconds[1], 3) if os.listdir(empty) else None  # noqa: PTH208
