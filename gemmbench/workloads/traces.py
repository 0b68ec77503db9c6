"""The products in a torch profiler trace, and where the rest of its time went."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from gemmbench.model.product import Flags, LeftOut, Product, Workload, merged, merged_left_out
from gemmbench.support.errors import UsageError
from gemmbench.workloads import missed
from gemmbench.workloads.trace_events import Call, Launch, call_trees
from gemmbench.workloads.trace_inputs import input_sizes, traced_product

OTHER_WORK = "not products"
_UNREADABLE = "its inputs cannot be read"
_PRODUCT_KERNEL = re.compile(r"gemm|gemv|nvjet|xmma|matmul|triton_tem|(\b|_)b?mm(\b|_)", re.I)
_ATTENTION_KERNEL = re.compile(r"flash|fmha|sdpa|attention|attn", re.I)
# A float32 product reaches tensor cores only as TF32.
_TENSOR_CORE_KERNEL = re.compile(r"tf32|tensorop|nvjet")


def trace_workload(events: list[Any]) -> Workload:
    roots, strays = call_trees(events)
    calls = [call for root in roots for call in root.subtree()]
    inputs = [call.inputs for call in calls if call.inputs is not None]
    if inputs and not any(map(input_sizes, inputs)):
        raise UsageError("this trace has no shapes. Profile again with record_shapes=True.")
    tally = _Tally(roots, [*strays, *(launch for call in calls for launch in call.launches)])
    tally.add_trees(roots)
    tally.add_launches(strays)
    left_out = merged_left_out(tally.left_out)
    if not inputs:
        names = [row.name for row in left_out if row.reason != OTHER_WORK][:5]
        found = f", only {', '.join(names)}, which cannot be replayed" if names else ""
        raise UsageError(
            f"this trace has no aten::mm or other plain matrix multiply{found}. "
            "Profile with ProfilerActivity.CPU among the activities, and outside CUDA graphs."
        )
    if not tally.products:
        raise UsageError("none of this trace's matrix multiplies has a shape that can be read.")
    products = merged(tally.products)
    return Workload(products, left_out, "trace", _assumptions(products, inputs))


def _assumptions(products: Iterable[Product], inputs: list[dict[str, Any]]) -> tuple[str, ...]:
    notes = ["A trace holds no precision flags: torch's defaults stand in, or TF32 where it ran."]
    if not any("Input type" in given for given in inputs):
        notes.append("This trace holds no dtypes: float32 stands in.")
    if not any("Input Strides" in given for given in inputs):
        notes.append("This trace holds no strides: every operand is taken to be contiguous.")
    if any(product.group_sizes for product in products):
        notes.append("A trace holds no group sizes: the groups are taken to be even.")
    return tuple(notes)


class _Tally:
    """Gives each moment to one owner. Time is the GPU's if the trace has any, else the CPU's."""

    def __init__(self, roots: list[Call], launches: list[Launch]) -> None:
        self.products: list[Product] = []
        self.left_out: list[LeftOut] = []
        self._on_gpu = bool(launches)
        self._total = sum(event.microseconds for event in launches or roots)

    def add_trees(self, roots: list[Call]) -> None:
        pending: list[tuple[Call, Call | None]] = [(root, None) for root in roots]
        while pending:
            call, custom = pending.pop()  # `custom` is the custom operator around it
            reason = missed.why_missed(call.name)
            if call.inputs is not None and not _is_wrapper(call):
                self._add_product(call, call.inputs)
            elif reason and reason != missed.CUSTOM:
                self._leave_out(call.name, reason, 1, self._time(call))
            else:
                own = max(0, self._time(call, alone=True))
                if reason or custom:
                    custom = custom or call
                    self._leave_out(custom.name, missed.CUSTOM, int(custom is call), own)
                elif self._on_gpu:
                    self.add_launches(call.launches)
                else:
                    self._leave_out("other operators", OTHER_WORK, 1, own)
                pending += [(child, custom) for child in call.children]

    def add_launches(self, launches: list[Launch]) -> None:
        """Those outside every product, where only a kernel's name says what it does."""
        for launch in launches:
            name, reason = launch.name[:80], "compiled, or in a CUDA graph"
            if _ATTENTION_KERNEL.search(launch.name):
                reason = missed.ATTENTION
            elif not _PRODUCT_KERNEL.search(launch.name):
                name, reason = "other kernels", OTHER_WORK
            self._leave_out(name, reason, 1, launch.microseconds)

    def _add_product(self, call: Call, inputs: dict[str, Any]) -> None:
        try:
            product = traced_product(call.operator, inputs)
        except ValueError:
            self._leave_out(call.name, _UNREADABLE, 1, self._time(call))
            return
        if product is None:
            return
        launches = [launch for inner in call.subtree() for launch in inner.launches]
        kernels = tuple(launch.name for launch in launches if launch.is_kernel)
        tf32 = product.a.dtype == "float32" and any(map(_TENSOR_CORE_KERNEL.search, kernels))
        self.products.append(
            replace(
                product,
                device="cuda" if launches else "cpu",
                flags=Flags(fp32_precision="tf32" if tf32 else "ieee"),
                seconds=(self._time(call) if launches else call.microseconds) / 1e6,
                launches=kernels,
            )
        )

    def _time(self, call: Call, *, alone: bool = False) -> float:
        """With that of the calls inside it, unless `alone`."""
        if self._on_gpu:
            calls = [call] if alone else call.subtree()
            return sum(launch.microseconds for inner in calls for launch in inner.launches)
        inside = sum(child.microseconds for child in call.children) if alone else 0
        return call.microseconds - inside

    def _leave_out(self, name: str, reason: str, calls: int, microseconds: float) -> None:
        share = microseconds / self._total if self._total else None
        self.left_out.append(LeftOut(name, reason, calls, share))


def _is_wrapper(call: Call) -> bool:
    """Whether a product inside this one is the one that ran.

    Autocast and DTensor call the same operator again, and a quantised tensor turns it into
    another. But the products inside bmm, mv and the rest are just how torch computes those.
    """
    inner = {other.name for other in call.subtree() if other.inputs is not None and other != call}
    is_quantised = "scaled" not in call.name and any("scaled" in name for name in inner)
    return call.name in inner or is_quantised or bool(inner and call.operator in ("mm", "addmm"))
