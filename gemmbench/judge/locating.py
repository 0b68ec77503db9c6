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
    if wrong.dim() not in (2, 3):
        return share
    nouns = ("batch", "row", "column")[-wrong.dim() :]
    spans = [_span(noun, wrong.movedim(i, 0).flatten(1).any(1)) for i, noun in enumerate(nouns)]
    named = " and ".join(filter(None, spans))
    return f"only {named} ({share})" if named else share


def _span(noun: str, hit: Tensor) -> str:
    indices = hit.nonzero()[:, 0]
    first, last, count = int(indices[0]), int(indices[-1]), len(indices)
    if count == len(hit) or count < (last - first + 1) * 0.75 or last - first + 1 >= 0.9 * len(hit):
        return ""
    plural = "batches" if noun == "batch" else f"{noun}s"
    if last == len(hit) - 1:
        return f"the last {noun}" if first == last else f"the last {last - first + 1} {plural}"
    return f"{noun} {first}" if first == last else f"{plural} {first} to {last}"
