"""Saying where an output is wrong."""

from torch import Tensor


def locate(wrong: Tensor) -> str:
    """Where the wrong elements are, in words."""
    count, total = int(wrong.sum()), wrong.numel()
    if count == total:
        return "every element"
    share = (
        f"{count} of {total} elements"
        if count < total / 100
        else f"{count / total:.1%} of elements"
    )
    if wrong.dim() != 2:
        return share
    spans = [_span("row", wrong.any(1)), _span("column", wrong.any(0))]
    named = " and ".join(filter(None, spans))
    return f"only {named} ({share})" if named else share


def _span(noun: str, hit: Tensor) -> str:
    indices = hit.nonzero()[:, 0]
    first, last, count = int(indices[0]), int(indices[-1]), len(indices)
    if count == len(hit) or count < (last - first + 1) * 0.75 or last - first + 1 >= 0.9 * len(hit):
        return ""
    if last == len(hit) - 1:
        return f"the last {noun}" if first == last else f"the last {last - first + 1} {noun}s"
    return f"{noun} {first}" if first == last else f"{noun}s {first} to {last}"
