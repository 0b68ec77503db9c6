"""Shapes from the files of torch's TunableOp, tuned or untuned."""

import re
from collections.abc import Iterator

from gemmbench.model.problem import Problem
from gemmbench.support.errors import UsageError
from gemmbench.workloads.doubts import Doubts

_OPERATOR = r"""[\s"',;]*\w*TunableOp_[^,;\t]*[,;\t]"""
_SIZES = re.compile(
    rf"""{_OPERATOR}[\s"']*[ntc]{{2}}_([0-9]+)_([0-9]+)_([0-9]+)(?:_B_([0-9]+))?"""
    r"""(?:_(?:ld|rw|bias)_\w*)?["'\s]*(?:[,;\t]|$)""",
    re.IGNORECASE,
)


def is_tunable_op(lines: list[str]) -> bool:
    return any(re.match(_OPERATOR, line) for line in lines)


def tunable_problems(lines: list[str], doubts: Doubts) -> Iterator[Problem]:
    for number, line in enumerate(lines, start=1):
        if re.match(r"""[\s"',;]*(Validator\b|#|$)""", line):
            continue
        if not (match := _SIZES.match(line)):
            if re.search("TunableOp_|[0-9]_[0-9]", line):
                raise UsageError(f"line {number}: TunableOp's sizes cannot be read from it.")
            doubts.left_out(number, "a note")
            continue
        # BLAS is column-major, so torch asks it for the transposed product: its m is our N.
        n, m, k, count = match.groups("1")
        if "0" in (m, n, k, count):
            doubts.left_out(number, "an empty product")
            continue
        try:
            yield Problem.parse("x".join((m, n, k) if count == "1" else (count, m, n, k))[:100])
        except UsageError as error:
            raise UsageError(f"line {number}: {error}") from None
