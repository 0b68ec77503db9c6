import json
from types import SimpleNamespace

import pytest

from gemmbench.report import comparison
from gemmbench.report.comparison import sentence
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
