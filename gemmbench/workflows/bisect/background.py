"""Work in a thread of its own, whose processes can be paused or stopped from outside."""

import contextlib
import signal
import subprocess
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from gemmbench.support import processes

# It waits for the end of its input, which also comes if we are killed. So nothing stays frozen.
_RESUME = 'read _; for group; do kill -s CONT -- "-$group"; done'


class Background:
    def __init__(self, work: Callable[["Background"], None], then: Callable[[], None]) -> None:
        self.done = self._cancelled = False
        self.disturbed = False  # if so, a failure or a timeout may be our own doing
        self._processes: list[subprocess.Popen[Any]] = []
        self._lock = threading.Lock()
        self._pause: contextlib.ExitStack | None = None
        self._thread = threading.Thread(target=self._run, args=(work, then), daemon=True)
        self._thread.start()

    def cancel(self) -> None:
        """Kills its processes, and bars new ones. It does not wait."""
        with self._lock:
            self._cancelled = self.disturbed = True
            for process in self._live():
                processes.signal_session(process, signal.SIGKILL)

    def join(self, seconds: float) -> None:
        self._thread.join(seconds)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Freezes its processes, and any that it starts meanwhile."""
        with contextlib.ExitStack() as pause:
            with self._lock:
                self._pause, self.disturbed = pause, True
                pause.enter_context(_frozen(self._live()))
            try:
                yield
            finally:
                with self._lock:
                    self._pause = None

    def _run(self, work: Callable[["Background"], None], then: Callable[[], None]) -> None:
        processes.on_start.set(self._adopt)
        try:
            # Whoever needs the result meets the failure again. A barred process is an interrupt.
            with contextlib.suppress(Exception, KeyboardInterrupt):
                work(self)
        finally:
            self.done = True
            then()

    def _adopt(self, process: "subprocess.Popen[Any]") -> None:
        with self._lock:
            if self._cancelled:
                processes.stop(process)
                raise KeyboardInterrupt
            self._processes.append(process)
            if self._pause:
                self._pause.enter_context(_frozen([process]))

    def _live(self) -> list["subprocess.Popen[Any]"]:
        return [process for process in self._processes if process.returncode is None]


@contextlib.contextmanager
def _frozen(leaders: Iterable["subprocess.Popen[Any]"]) -> Iterator[None]:
    groups = [group for one in leaders for group in processes.signal_session(one, signal.SIGSTOP)]
    command = ["sh", "-c", _RESUME, "sh", *map(str, groups)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True
    ):
        yield
