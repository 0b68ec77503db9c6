"""The matrix multiplies in a torch profiler trace."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from gemmbench.model.problem import LARGEST_DIMENSION, Shape
from gemmbench.support.errors import UsageError

# The operators that do the multiplying, and where A is among their inputs. B follows it.
_POSITION_OF_A = {
    **dict.fromkeys(("mm", "bmm", "mv", "_int_mm", "_scaled_mm", "_scaled_mm_v2"), 0),
    **dict.fromkeys(("_weight_int4pack_mm", "_weight_int4pack_mm_for_cpu"), 0),
    "_weight_int8pack_mm": 0,
    **dict.fromkeys(("addmm", "baddbmm", "addbmm", "addmv", "_addmm_activation"), 1),
}
_SOUNDS_LIKE_A_PRODUCT = re.compile(r"\w+::(\w*_)?(\w{0,4}mm|addmv|mv|matmul|linear)(_\w*)?")


class Call(NamedTuple):
    thread: str
    start: float
    duration: float
    name: str
    dimensions: Any

    @property
    def operator(self) -> str:
        return self.name.removeprefix("aten::").removesuffix("_")


def slimmed(value: dict[str, Any]) -> Any:
    """A hook for the JSON parser, so that millions of other events are never held at once."""
    if "ph" not in value:
        return value
    name, arguments = value.get("name"), value.get("args")
    start, duration = value.get("ts"), value.get("dur")
    if not (
        isinstance(name, str)
        and _SOUNDS_LIKE_A_PRODUCT.fullmatch(name)
        and str(value.get("cat", "cpu_op")).lower() in ("cpu_op", "operator")
        and isinstance(start, int | float)
        and isinstance(duration, int | float)
    ):
        return None
    arguments = arguments if isinstance(arguments, dict) else {}
    dimensions = arguments.get("Input Dims", arguments.get("Input dims"))
    return Call(f"{value.get('pid')} {value.get('tid')}", start, duration, name, dimensions)


def trace_shapes(events: list[Any]) -> tuple[Counter[Shape], Counter[str]]:
    """Each shape's calls, and the calls of operators whose shapes cannot be read."""
    calls = [event for event in events if isinstance(event, Call)]
    readable = [call for call in calls if call.operator in _POSITION_OF_A]
    left_out = Counter(c.name for c in _innermost(calls) if c.operator not in _POSITION_OF_A)
    if not readable:
        found = f", only {', '.join(left_out)}, whose shapes cannot be read" if left_out else ""
        raise UsageError(
            f"this trace has no aten::mm or other plain matrix multiply{found}. "
            "Profile with ProfilerActivity.CPU among the activities, and outside CUDA graphs."
        )
    if not any(call.dimensions for call in readable):
        raise UsageError("this trace has no shapes. Profile again with record_shapes=True.")
    shapes: Counter[Shape] = Counter()
    for call in _innermost(readable):
        try:
            shape, batch = _product(call)
        except (TypeError, ValueError, IndexError, KeyError):
            left_out[call.name] += 1
            continue
        if batch and all(shape):  # an expert that got no tokens multiplies nothing
            shapes[shape] += batch
    if not shapes:
        raise UsageError("none of this trace's matrix multiplies has a shape that can be read.")
    return shapes, left_out


def _innermost(calls: list[Call]) -> Iterator[Call]:
    """Autocast, DTensor and some forms of bmm record one product inside another."""
    ordered = sorted(calls, key=lambda call: (call.thread, call.start, -call.duration))
    for call, following in itertools.zip_longest(ordered, ordered[1:]):
        # By its middle, since times are rounded.
        holds_next = (
            following is not None
            and following.thread == call.thread
            and following.start + following.duration / 2 < call.start + call.duration
        )
        if not holds_next:
            yield call


def _product(call: Call) -> tuple[Shape, int]:
    """The shape, and how many such products the call makes."""
    position = _POSITION_OF_A[call.operator]
    a, b = call.dimensions[position : position + 2]
    batch, m, k = a if len(a) == 3 else (1, *a)
    if "int4pack" in call.operator:
        n = call.dimensions[3][1]  # B is packed, but its scales are [K/group, N, 2]
    elif "int8pack" in call.operator:
        n = b[0]
    else:
        n = b[-1] if len(b) != 1 else 1
    if not all(type(size) is int and 0 <= size <= LARGEST_DIMENSION for size in (batch, m, n, k)):
        raise ValueError
    return Shape(m, n, k), batch
