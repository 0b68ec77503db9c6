"""Progress on stderr: one line that rewrites itself in a terminal, and plain lines in a log."""

import contextlib
import functools
import re
import shutil
import sys
import threading
import time

from gemmbench.support.secrets import without_credentials

_LOG_EVERY_SECONDS = 15


def say(message: str) -> None:
    _show(f"{without_credentials(message)}\n")


@functools.cache
def warn(message: str) -> None:
    """Once in a process, however often its cause is met."""
    say(plain(f"Warning: {message}"))


def _show(text: str) -> None:
    # Ctrl-C also ends a `tee` that reads this, and the work done so far must still be reported.
    with contextlib.suppress(BrokenPipeError):
        print(text, end="", file=sys.stderr, flush=True)  # one write, for threads


class Progress:
    def __init__(self, title: str, total: int) -> None:
        self._title, self._total, self._done = title, total, 0
        self._began = self._logged = time.monotonic()
        self._lock = threading.Lock()

    def __enter__(self) -> "Progress":
        if self._total and sys.stderr.isatty():
            self._draw("")
        elif self._total > 1:
            say(f"{self._title}: {self._total} to do")
        return self

    def __exit__(self, *_: object) -> None:
        if self._total == 1 and time.monotonic() - self._began < _LOG_EVERY_SECONDS:
            _show("\r\033[K" * sys.stderr.isatty())  # not worth a line
        elif self._total:
            erase = "\r\033[K" if sys.stderr.isatty() else ""
            say(f"{erase}{self._count} in {time.monotonic() - self._began:.1f} s")

    def step(self, last: str = "") -> None:
        with self._lock:
            self._done += 1
            if sys.stderr.isatty():
                self._draw(last)
            elif time.monotonic() - self._logged > _LOG_EVERY_SECONDS:
                self._logged = time.monotonic()
                say(f"{self._count} {last}")

    @property
    def _count(self) -> str:
        return f"{self._title}: {self._done}/{self._total}"

    def _draw(self, last: str) -> None:
        line = f"{self._count} {last}"[: shutil.get_terminal_size().columns - 1]
        _show(f"\r\033[K{line}")


def plain(text: str) -> str:
    """A kernel's message must not drive the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", text)
