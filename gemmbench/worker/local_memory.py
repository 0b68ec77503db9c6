"""The GPU memory into which registers spill, which all of a worker's kernels share.

The driver grows each thread's part to suit the kernel that spills most, and never shrinks it.
Its size moves the time of every kernel that spills, so no case may inherit it from another.
"""

import ctypes

import torch

_STACK_SIZE = 0  # CUlimit


class LocalMemory:
    def __init__(self) -> None:
        torch.cuda.synchronize()  # which makes the context
        self._driver = ctypes.CDLL("libcuda.so.1")
        self._at_start = self._bytes_per_thread()

    @property
    def has_grown(self) -> bool:
        return self._bytes_per_thread() > self._at_start

    def shrink(self) -> None:
        """A CUDA graph that was made before this may crash when it is replayed."""
        if self.has_grown:
            torch.cuda.synchronize()
            self._driver.cuCtxSetLimit(_STACK_SIZE, ctypes.c_size_t(self._at_start))

    def _bytes_per_thread(self) -> int:
        size = ctypes.c_size_t()
        self._driver.cuCtxGetLimit(ctypes.byref(size), _STACK_SIZE)
        return size.value
