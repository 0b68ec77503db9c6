"""Seeing each product that torch runs in this process.

The hooks are kernels at the dispatcher's BackendSelect key, the last stop before the device. So
they see every thread, and see a call after autocast, autograd, tensor subclasses and composite
operators have had their turn. A dispatch mode would see one thread, slow every other operator, and
send some of them down other paths than the program's own.
"""

import contextlib
import functools
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._pytree import tree_any

from gemmbench.model.product import OPERATORS, LeftOut
from gemmbench.workloads import missed
from gemmbench.workloads.recording import eager
from gemmbench.workloads.recording.calls import described, named_arguments
from gemmbench.workloads.recording.imports import AfterImport
from gemmbench.workloads.recording.tally import Entry, Tally

_KEY = torch._C.DispatchKey.BackendSelect
_GRAPH_CALLS = "_gemmbench_calls"  # the attribute of a CUDA graph that holds what it will run
_why_missed = functools.cache(missed.why_missed)


class _Thread(threading.local):
    inside = False  # a call that is already counted, as bmm is when it loops over addmm


class _Hooks:
    def __init__(self) -> None:
        self._tallies: list[Tally] = []
        self._library: torch.library.Library | None = None
        self._patches = contextlib.ExitStack()
        self._thread = _Thread()
        self._graph_calls: Counter[Entry] | None = None
        self._lock = threading.Lock()

    def start(self, tally: Tally) -> None:
        with self._lock:
            if not self._tallies:
                self._library = self._library or self._register_kernels()
                self._patch_python()
            self._tallies = [*self._tallies, tally]

    def stop(self, tally: Tally) -> None:
        with self._lock:
            self._tallies = [other for other in self._tallies if other is not tally]
            if not self._tallies:
                self._patches.close()
                # Removing a kernel that another thread is entering would crash the process.
                if self._library and threading.active_count() == 1:
                    self._library._destroy()
                    self._library = None

    def _register_kernels(self) -> torch.library.Library:
        library = torch.library.Library("aten", "IMPL")
        for qualified in torch._C._dispatch_get_all_op_names():
            name, _, overload = qualified.removeprefix("aten::").partition(".")
            wanted = name in OPERATORS or missed.why_missed(f"aten::{name}")
            if wanted and qualified.startswith("aten::"):
                op = getattr(getattr(torch.ops.aten, name), overload or "default")
                kernel = self._product_kernel if name in OPERATORS else self._missed_kernel
                library.impl(op, functools.partial(kernel, op), _KEY.name, with_keyset=True)
        return library

    def _product_kernel(self, op: Any, keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        with self._outermost() as counts:
            result = op.redispatch(keys.remove(_KEY), *args, **kwargs)
            if counts and _is_real(keys):
                self._count(_entry(op, named_arguments(op, args, kwargs)))
        return result

    def _missed_kernel(self, op: Any, keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        with self._outermost() as counts:
            result = op.redispatch(keys.remove(_KEY), *args, **kwargs)
            if counts and _is_real(keys):
                self._count(LeftOut(op._schema.name, _why_missed(op._schema.name) or "", 1))
        return result

    @contextlib.contextmanager
    def _outermost(self) -> Iterator[bool]:
        was_inside, self._thread.inside = self._thread.inside, True
        try:
            yield bool(self._tallies) and not was_inside
        finally:
            self._thread.inside = was_inside

    def _count(self, entry: Entry | None, calls: int = 1) -> None:
        if entry and self._graph_calls is not None:
            self._graph_calls[entry] += calls
        elif entry:
            for tally in self._tallies:
                tally.add(entry, calls)

    def _patch_python(self) -> None:
        """For what no kernel of ours can see."""
        self._wrap(torch._ops.OpOverload, "__call__", self._call_operator)
        self._wrap(torch._ops.OpOverloadPacket, "__call__", self._call_operator)
        self._wrap(torch._ops.HigherOrderOperator, "__call__", self._call_higher_order)
        self._wrap(torch.cuda.CUDAGraph, "capture_begin", self._begin_graph)
        self._wrap(torch.cuda.CUDAGraph, "capture_end", self._end_graph)
        self._wrap(torch.cuda.CUDAGraph, "replay", self._replay_graph)
        self._wrap(torch, "compile", eager.compile_only_for_torch)
        self._patches.callback(AfterImport("torch._dynamo", self._run_eagerly).cancel)
        self._patches.callback(AfterImport("triton", self._watch_triton).cancel)

    def _wrap(self, owner: object, name: str, around: Callable[..., Any]) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            return around(original, *args, **kwargs)

        setattr(owner, name, wrapper)
        self._patches.callback(setattr, owner, name, original)

    def _call_operator(self, original: Any, op: Any, /, *args: Any, **kwargs: Any) -> Any:
        name = vars(op).get("_overloadpacket", op)._qualified_op_name
        is_custom = _why_missed(name) == missed.CUSTOM and not self._thread.inside
        # One that takes no tensor multiplies nothing: torchvision asks its version of CUDA so.
        if is_custom and tree_any(torch.is_tensor, (args, kwargs)):
            self._count(LeftOut(name, missed.CUSTOM, 1))
        return original(op, *args, **kwargs)

    def _call_higher_order(self, original: Any, op: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Run eagerly, flex attention makes products that its compiled kernel never would."""
        if not op.name().startswith("flex_attention"):
            return original(op, *args, **kwargs)
        with self._outermost() as counts:
            if counts and not torch.compiler.is_compiling():
                self._count(LeftOut(op.name(), missed.ATTENTION, 1))
            return original(op, *args, **kwargs)

    def _begin_graph(self, original: Any, graph: Any, /, *args: Any, **kwargs: Any) -> None:
        """A graph's calls run when it is replayed, and not while it is made."""
        original(graph, *args, **kwargs)
        self._graph_calls = Counter()

    def _end_graph(self, original: Any, graph: Any) -> None:
        setattr(graph, _GRAPH_CALLS, self._graph_calls)
        self._graph_calls = None
        original(graph)

    def _replay_graph(self, original: Any, graph: Any) -> None:
        original(graph)
        held = getattr(graph, _GRAPH_CALLS, None)
        if held is None:
            held = {LeftOut("a CUDA graph", "it was made before the capture began", 1): 1}
        for entry, calls in held.items():
            self._count(entry, calls)

    def _run_eagerly(self, dynamo: Any) -> None:
        self._patches.enter_context(eager.compiling(False))

    def _watch_triton(self, triton: Any) -> None:
        def launch(original: Any, kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
            if not (self._thread.inside or kwargs.get("warmup")):
                self._count(LeftOut(kernel.fn.__name__, "Triton kernel", 1))
            return original(kernel, *args, **kwargs)

        if hasattr(triton, "JITFunction"):
            self._wrap(triton.JITFunction, "run", launch)


def _entry(op: Any, arguments: dict[str, Any]) -> Entry | None:
    try:
        with torch._C.DisableTorchFunction():
            return described(op, arguments, arguments["self"].device.type)
    except RuntimeError:  # a tensor with no address, as on XLA, must not stop the program
        return LeftOut(op._schema.name, "its operands cannot be read", 1)


def _is_real(keys: Any) -> bool:
    """DTensor and others work out sizes by running an operator on tensors with no data."""
    return not keys.has(torch._C.DispatchKey.Meta)


_HOOKS = _Hooks()
start, stop = _HOOKS.start, _HOOKS.stop
