import itertools
import json
import re
from types import SimpleNamespace

import pytest

from gemmbench.report import comparison
from gemmbench.report.comparison import sentence
from gemmbench.stacks.differences import Loaded, differences
from gemmbench.stacks.stack import Stack
from gemmbench.verdicts.compare import worst_first
from tests.histories import UNDECIDED
from tests.verdicts.test_compare import row, seen

PROBED = {"status": "fail", "by_probe": True, "reason": "It reads outside."}


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (seen(), seen(**PROBED), "k now fails a probe. It reads outside."),
        (
            seen(),
            seen(4e-5, **PROBED),
            "k is less accurate (relative error 1.0e-7 to 4.0e-5) at 512x512x2048, and now fails "
            "a probe. It reads outside.",
        ),
        (
            seen(**PROBED),
            seen(),
            "k no longer fails a probe. The fault was this: It reads outside.",
        ),
        (
            seen(),
            seen(1, status="fail", reason="It is far out."),
            "k is now wrong (relative error 1.0e-7 to 1) at 512x512x2048. It is far out.",
        ),
    ],
)
def test_a_probes_fault_is_told_apart_from_the_cases_own_error(old, new, said):
    assert sentence(row(old, new)) == said


def test_warnings_and_what_was_not_judged_are_in_every_report():
    warned = seen(warnings=["It uses the default stream."], not_probed=["range: left out"])
    rows = [row(seen(**UNDECIDED), seen()), row(seen(), warned)]
    side = SimpleNamespace(name="side", record={"cpu": "a CPU"})
    result = comparison.Comparison(side, side, SimpleNamespace(listed={}, warnings=[]), rows, {})
    assert result.verdict == ("inconclusive", "1 case could not be judged")
    for report in (comparison.for_terminal, comparison.as_markdown, comparison.as_json):
        text = json.dumps(report(result))
        assert "on the old stack, it ran out of memory" in text and "range: left out" in text
        assert "k: It uses the default stream. (only on the new stack)" in text


def compared(kernels, shapes, name="kernel-{}"):
    """Each kernel is slower on its first shape, and faster on its second."""
    rows = []
    for kernel, shape in itertools.product(range(kernels), range(shapes)):
        sides = [seen(problem=f"{shape + 1}x64x64") for _ in range(2)]
        for side in sides:
            side.kernel = name.format(kernel)
        rows.append(row(*sides, {0: 1.21, 1: 1 / 1.1}.get(shape, 1)))
    side = SimpleNamespace(name="side", record={"cpu": "a CPU"})
    found = SimpleNamespace(listed={"triton": ("3.6.0", "3.9.0")}, warnings=[])
    rows.sort(key=worst_first)
    return comparison.Comparison(side, side, found, rows, {}, command="gemmbench compare a b")


def test_a_report_leads_with_each_kernel_and_the_total_and_folds_the_rest():
    result = compared(10, 8)
    lines = comparison.for_terminal(result).splitlines()
    assert [re.split(" {2,}", line) for line in (lines[1], lines[11])] == [
        ["kernel-0", "8", "same", "1 WORSE, 1 better", "1.012", "1.210 at 1x64x64"],
        ["total", "80", "same", "10 WORSE, 10 better", "1.012"],
    ]
    assert len(lines) < 30 and not any("2x64x64" in line for line in lines)
    unfolded = comparison.for_terminal(result, all_cases=True)
    comment = comparison.as_markdown(result)
    shown, _, folded = comment.partition("<details>")
    assert shown.count("\n| kernel-") == 10 and "\n| total | 80 |" in shown
    assert "2x64x64" not in shown and "gemmbench compare a b -k kernel-0/1x64x64\n" in shown
    assert all(one.id in unfolded and one.id in folded for one in result.rows)


@pytest.mark.parametrize("name", ["k{}", "{}" + "<&é" * 300], ids=["short", "long"])
def test_a_comment_keeps_its_total_within_githubs_limit(name):
    comment = comparison.as_markdown(compared(300, 3, name))
    assert len(comment.encode()) < 65_000 and "\n| total | 900 |" in comment
    assert comment.count("<details>") == comment.count("</details>") == 4
    assert "more, which --json lists" in comment and "To reproduce" in comment


def test_a_blas_that_came_with_one_side_is_not_said_to_be_on_both():
    old, new = (
        Loaded(n, Stack(), {"cpu": "X", "numpy": n, "blas": blas, "variables": {}}, {}, None)
        for n, blas in [("2.2.6", "OpenBLAS 0.3.29"), ("2.3.5", "OpenBLAS 0.3.30")]
    )
    assert comparison.opening(old, new, differences(old, new)).endswith("On both: cpu X")
