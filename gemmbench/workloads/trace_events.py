"""A torch profiler trace as a tree of operators, each with the GPU work that it launched."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gemmbench.model.product import OPERATORS

_GPU_WORK = ("kernel", "gpu_memcpy", "gpu_memset")
_LONGEST = 1e300  # any time that a float holds. NaN fails a comparison with it too


class Launch(NamedTuple):
    name: str
    microseconds: float
    is_kernel: bool  # and not a copy or a fill
    operator_id: int | None


@dataclass(slots=True, eq=False)
class Call:
    name: str
    thread: str
    start: float
    microseconds: float
    id: int | None
    inputs: dict[str, Any] | None  # kept only for products
    children: list["Call"] = field(default_factory=list)
    launches: list[Launch] = field(default_factory=list)

    @property
    def operator(self) -> str:
        return self.name.removeprefix("aten::")

    def subtree(self) -> Iterator["Call"]:
        pending = [self]
        while pending:
            call = pending.pop()
            yield call
            pending += reversed(call.children)


def slimmed(value: dict[str, Any]) -> Any:
    """A hook for the JSON parser, so that millions of events are never held whole."""
    if "ph" not in value:
        return value
    name, start, duration = value.get("name"), value.get("ts"), value.get("dur")
    if not (isinstance(name, str) and _is_time(start) and _is_time(duration)):
        return None
    arguments = value["args"] if isinstance(value.get("args"), dict) else {}
    link = arguments.get("External id")
    link = link if type(link) is int and link else None
    category, name = str(value.get("cat", "cpu_op")).lower(), sys.intern(name)
    if category in _GPU_WORK:
        return Launch(name, float(value["dur"]), category == "kernel", link)
    if category not in ("cpu_op", "operator"):
        return None
    is_product = name.startswith("aten::") and name.removeprefix("aten::") in OPERATORS
    thread = sys.intern(f"{value.get('pid')} {value.get('tid')}")
    inputs = arguments if is_product else None
    return Call(name, thread, float(value["ts"]), float(value["dur"]), link, inputs)


def _is_time(value: object) -> bool:
    return isinstance(value, int | float) and 0 <= value < _LONGEST


def trace_events(value: object) -> list[Any] | None:
    """Its events, if this JSON is a trace."""
    if isinstance(value, dict):
        events = value.get("traceEvents")
        return events if isinstance(events, list) else None
    if isinstance(value, list) and any(e is None or isinstance(e, Call | Launch) for e in value):
        return value
    return None


def call_trees(events: list[Any]) -> tuple[list[Call], list[Launch]]:
    """The outermost calls, and the launches that belong to none, as in a CUDA graph's replay."""
    calls = [event for event in events if isinstance(event, Call)]
    roots: list[Call] = []
    enclosing: list[Call] = []
    for call in sorted(calls, key=lambda call: (call.thread, call.start, -call.microseconds)):
        while enclosing and not _holds(enclosing[-1], call):
            enclosing.pop()
        (enclosing[-1].children if enclosing else roots).append(call)
        enclosing.append(call)
    by_id = {call.id: call for call in calls if call.id}
    strays: list[Launch] = []
    for launch in events:
        if isinstance(launch, Launch):
            owner = by_id.get(launch.operator_id or 0)
            (owner.launches if owner else strays).append(launch)
    return roots, strays


def _holds(outer: Call, inner: Call) -> bool:
    middle = inner.start + inner.microseconds / 2  # since times are rounded
    return outer.thread == inner.thread and middle < outer.start + outer.microseconds
