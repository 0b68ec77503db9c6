"""The order in which a worker takes cases."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from gemmbench.model.measurement import Case
from gemmbench.worker.protocol import Target

_Job = TypeVar("_Job")


def in_order(
    jobs: Iterable[_Job], case_of: Callable[[_Job], Case], tainted: Callable[[], bool]
) -> Iterator[_Job]:
    """Cases with the same inputs come together, so that they share a reference.

    But a tainted worker is replaced before it runs another kernel, which takes seconds. So once a
    kernel has tainted one, the rest of that kernel's cases come next.
    """
    waiting = dict(enumerate(sorted(jobs, key=lambda job: case_of(job).inputs_key)))
    kernels = [repr(Target.of(case_of(job))) for job in waiting.values()]
    by_kernel: dict[str, list[int]] = {}
    for index, kernel in enumerate(kernels):
        by_kernel.setdefault(kernel, []).append(index)
    for index, kernel in enumerate(kernels):
        if index in waiting:
            yield waiting.pop(index)
            if tainted():
                yield from (waiting.pop(own) for own in by_kernel[kernel] if own in waiting)
