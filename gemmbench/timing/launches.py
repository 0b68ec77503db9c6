"""What a CUDA graph launches, asked of the driver. It needs no profiler, and slows nothing."""

import ctypes
import functools
import math
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_void_p
from typing import Any

from gemmbench.model.code import NAME_CHARACTERS

_KERNEL_NODE = 0
_STATIC_SHARED, _LOCAL, _REGISTERS = 1, 3, 4  # CUfunction_attribute


class _KernelNode(ctypes.Structure):
    """CUDA_KERNEL_NODE_PARAMS_v2."""

    _fields_ = (
        *(("function", c_void_p), ("grid", c_uint * 3), ("block", c_uint * 3)),
        *(("shared", c_uint), ("unread", c_void_p * 4)),
    )


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def captured_so_far(stream: int, in_detail: bool = False) -> list[dict[str, Any]]:
    """The kernels in the graph that `stream` is capturing, or none if the driver cannot say.

    `in_detail` gives whole names, and how many blocks fit on a multiprocessor. Neither is stored.
    """
    driver = _driver()
    if not hasattr(driver, "cuFuncGetName"):
        return []
    status, graph, count = c_int(), c_void_p(), c_size_t()
    if driver.cuStreamGetCaptureInfo_v2(
        c_void_p(stream), byref(status), None, byref(graph), None, None
    ) or driver.cuGraphGetNodes(graph, None, byref(count)):
        return []
    nodes = (c_void_p * count.value)()
    driver.cuGraphGetNodes(graph, nodes, byref(count))
    return [launch for node in nodes if (launch := _describe(c_void_p(node), in_detail))]


def _describe(node: c_void_p, in_detail: bool) -> dict[str, Any] | None:
    driver, kind, kernel, name = _driver(), c_int(), _KernelNode(), c_char_p()
    if driver.cuGraphNodeGetType(node, byref(kind)) or kind.value != _KERNEL_NODE:
        return None
    if driver.cuGraphKernelNodeGetParams_v2(node, byref(kernel)):
        return None
    function = c_void_p(kernel.function)
    if driver.cuFuncGetName(byref(name), function) or not name.value:
        return None

    def attribute(which: int) -> int:
        value = c_int()
        driver.cuFuncGetAttribute(byref(value), which, function)
        return value.value

    symbol = name.value.decode(errors="replace")
    launch = {
        "name": symbol[:NAME_CHARACTERS],
        "grid": list(kernel.grid),
        "block": list(kernel.block),
        "registers": attribute(_REGISTERS),
        "spill_bytes": attribute(_LOCAL),
        "shared_bytes": attribute(_STATIC_SHARED) + kernel.shared,
    }
    if in_detail:
        resident = c_int()
        driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(
            byref(resident), function, math.prod(kernel.block), c_size_t(kernel.shared)
        )
        launch |= {"name": symbol, "resident_blocks": resident.value}
    return launch
