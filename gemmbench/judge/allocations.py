"""Guards around the tensors that a kernel allocates for itself."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from gemmbench.judge.staging import OUTPUT_GUARD_BYTE, fill, filled_with, guard_length

_UNWRITTEN = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
# Each of these returns memory that nothing else refers to, so it can be moved.
_FRESH = _UNWRITTEN | {
    *("zeros", "zeros_like", "new_zeros", "full", "full_like", "new_full", "ones", "new_ones"),
    *("clone", "mm", "matmul", "__matmul__", "addmm", "bmm", "baddbmm", "linear"),
}
# A loop that allocates at each step would otherwise hold all of its temporaries at once.
_MOST_TENSORS, _MOST_BYTES = 32, 2**30


class GuardedAllocations(TorchFunctionMode):
    """Moves each new tensor between guards, and fills those that torch leaves unwritten."""

    def __init__(self, poison: int, output: torch.dtype) -> None:
        super().__init__()
        self._poison, self._output, self._bytes = poison, output, 0
        self._guards: list[tuple[Tensor, Tensor]] = []

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        arguments: Sequence[Any] = (),
        keywords: dict[str, Any] | None = None,
    ) -> Any:
        made = function(*arguments, **(keywords or {}))
        if torch.compiler.is_compiling():
            return made
        name = getattr(function, "__name__", "")
        if name in _FRESH and (keywords or {}).get("out") is None and self._can_move(made):
            return self._moved(made, written=name not in _UNWRITTEN)
        return made

    @property
    def moved_any(self) -> bool:
        return bool(self._guards)

    def spoilt_side(self) -> str | None:
        for pair in self._guards:
            for side, guard in zip(("before", "after"), pair, strict=True):
                if not bool(filled_with(guard, OUTPUT_GUARD_BYTE).all()):
                    return side
        return None

    def _can_move(self, made: object) -> bool:
        return (
            type(made) is Tensor
            and made.layout == torch.strided
            and made.device.type in ("cpu", "cuda")
            and (made.is_floating_point() or made.dtype == self._output)
            and made.numel() > 0
            and not (made.requires_grad or (made.is_cpu and made.is_pinned()))
            and not (made.is_cuda and torch.cuda.is_current_stream_capturing())
            and len(self._guards) < _MOST_TENSORS
            and self._bytes < _MOST_BYTES
        )

    def _moved(self, made: Tensor, *, written: bool) -> Tensor:
        size = made.untyped_storage().nbytes()
        margin = guard_length(made.stride()) * made.element_size()
        memory = torch.empty(size + 2 * margin, dtype=torch.uint8, device=made.device)
        fill(memory, OUTPUT_GUARD_BYTE)
        # A storage of its own, so that the kernel sees no offset and nothing of the guards.
        storage = memory.untyped_storage()[margin : margin + size]
        moved = made.new_empty(0).set_(storage, made.storage_offset(), made.shape, made.stride())
        if written:
            moved.copy_(made)
        else:
            fill(memory[margin:-margin], self._poison)
        if made.is_cuda:  # another stream may use it at once, since it was not to be written
            torch.cuda.current_stream().synchronize()
        self._guards.append((memory[:margin], memory[-margin:]))
        self._bytes += size
        return moved
