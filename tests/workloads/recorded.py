"""Capturing and tracing a function in the test's own process."""

import pytest
import torch
from torch.profiler import profile

import gemmbench
from gemmbench.workloads.reading import read_workload


def captured(folder, run):
    with gemmbench.capture(folder / "captured.json"):
        run()
    return read_workload([str(folder / "captured.json")])


def write_trace(path, run, record_shapes=True):
    if not torch.profiler.kineto_available():
        pytest.skip("this torch was built without Kineto, and exports no shapes")
    with profile(record_shapes=record_shapes) as profiler:
        run()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
    profiler.export_chrome_trace(str(path))
    return path


def traced(folder, run):
    return read_workload([str(write_trace(folder / "trace.json", run))])


def calls(workload):
    return {product: product.calls for product in workload.products}


def brief(workload):
    """The calls of each "operator MxNxK dtype"."""
    found = {}
    for product in workload.products:
        key = "{} {}x{}x{} {}".format(product.operator, *product.mnk, product.a.dtype)
        found[key] = found.get(key, 0) + product.calls
    return found


def left_out(workload):
    return {row.name: (row.reason, row.calls) for row in workload.left_out}


def damaged_copies(value):
    """Parsed JSON, with each of its parts in turn removed or replaced by something wrong."""
    yield from (None, -1, 0, 10**400, float("nan"), True, "\x1b\ud800", [], [[]], {})
    if isinstance(value, dict):
        for key, item in value.items():
            yield {other: kept for other, kept in value.items() if other != key}
            yield from (value | {key: copy} for copy in damaged_copies(item))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            before, after = value[:index], value[index + 1 :]
            yield before + after
            yield from ([*before, copy, *after] for copy in damaged_copies(item))
