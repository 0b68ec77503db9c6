"""Keeping what a comparison has found when Ctrl-C, or a cancelled job's SIGTERM, ends it."""

import signal
from collections.abc import Callable

from gemmbench.report.comparison import Comparison, NotCompared
from gemmbench.workflows.comparing import Interrupted

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def until_interrupted(compare: Callable[[], Comparison | NotCompared]) -> Comparison | NotCompared:
    """The whole result, or what there was at the interrupt.

    From then on this process ignores both signals, so that the result gets written: `timeout`
    and CI runners send more than one.
    """

    def interrupt(*_: object) -> None:
        _ignore_signals()
        raise KeyboardInterrupt

    for number in _SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as a shell sets it for a background job
            signal.signal(number, interrupt)
    try:
        result = compare()
        _ignore_signals()
    except Interrupted as interrupted:
        return interrupted.so_far
    except KeyboardInterrupt:
        return NotCompared(("inconclusive", "interrupted before any case was compared"))
    return result


def _ignore_signals() -> None:
    for number in _SIGNALS:
        # Not SIG_IGN, with which Python complains of a signal that is already on its way.
        signal.signal(number, lambda *_: None)
