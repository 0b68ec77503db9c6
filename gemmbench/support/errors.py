"""Errors that reach the user as a sentence, not a traceback."""

import difflib
from collections.abc import Iterable


class UsageError(Exception):
    """A wrong call or unreadable input."""


class Unsupported(Exception):
    """Raised by a kernel that cannot run this case. The case is skipped, with the message."""


class Unavailable(Exception):
    """A point that cannot be fetched or installed."""


class NoSuchRelease(Unavailable):
    """One that the package index does not list. Where a user typed it, that is a wrong call."""


class BrokenStack(Exception):
    """A stack that was installed, but whose worker does not start or loads the wrong library."""


def suggest(typed: str, choices: Iterable[str]) -> str:
    """The end of a message about a mistyped name: the nearest real ones, if any are near."""
    nearest = difflib.get_close_matches(typed, list(choices), n=3, cutoff=0.5)
    return f" Did you mean {' or '.join(nearest)}?" if nearest else ""
