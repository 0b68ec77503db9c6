"""How far a stored measurement was judged, and what follows for those judged less far."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from gemmbench.model.measurement import Case, Measurement
from gemmbench.verdicts.accuracy import error_grew

_FEWEST_FIRST = ("none", "quick", "all")


def thoroughness(m: Measurement) -> int:
    return _FEWEST_FIRST.index(m.probes)


def lacking_cases(
    cases: Iterable[Case], stored: Mapping[tuple[str, str, str], Measurement], *, quick: bool
) -> list[Case]:
    """Those of a point that are absent, undecided, or right on fewer probes than this run's."""

    def lacks(m: Measurement | None) -> bool:
        if m is None or m.undecided:
            return True
        return m.lightly_judged and not (quick and m.probes == "quick")

    return [case for case in cases if lacks(stored.get(case.key))]


def completed(stored: Measurement, judged: Measurement, *, quick: bool) -> Measurement:
    """A lightly judged pass, with the outcome of judging it again. Its figures stay as they are."""
    if judged.status == "skipped":  # no verdict, so the next run tries again
        return replace(stored, not_probed=[f"all: {judged.reason}"])
    return replace(
        replace(stored, **judged.outcome),
        warnings=list(dict.fromkeys([*stored.warnings, *judged.warnings])),
        probes="quick" if quick else "all",
        by_probe=judged.wrong and not stored.expected_wrong,  # the figures are of a run that passed
        digest=judged.digest,
    )


def case_is_right(m: Measurement) -> bool:
    """Whether its figures are those of a right answer, as they are if only a probe fails."""
    return m.status == "pass" or (m.by_probe and m.error is not None)


def could_hide(passed: Measurement, wrong: Measurement) -> bool:
    """Whether a pass may have had the same fault, unseen for want of the probe that shows it."""
    if thoroughness(passed) >= thoroughness(wrong):
        return False
    if wrong.by_probe:
        return True
    if wrong.status == "crashed":
        return wrong.failed_shape not in ("", str(wrong.shape))
    # Some probes run at the case's own shape. What only they find leaves its error as it was.
    return not error_grew(passed, wrong)
