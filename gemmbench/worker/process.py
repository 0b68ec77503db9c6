"""One worker process: its pipes, its output, and how it ended."""

import contextlib
import os
import pickle
import select
import signal
import subprocess
import threading
import time
import uuid
from pathlib import Path

from gemmbench.support import processes
from gemmbench.worker.protocol import PICKLE_PROTOCOL

_POLL_SECONDS = 0.5
_KEPT_BYTES = 2**16  # of its output, however much a kernel prints
# What an operator, a scheduler or the out-of-memory killer sends. A kernel's own bug raises others.
_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGINT)


class WorkerProcess:
    def __init__(self, python: str, environment: dict[str, str]) -> None:
        self.launcher = threading.current_thread()
        their_requests, self._requests = os.pipe()
        self._replies, their_replies = os.pipe()
        theirs, script = (their_requests, their_replies), Path(__file__).with_name("bootstrap.py")
        try:
            self.popen = processes.start(
                [python, "-u", str(script), *map(str, theirs)],
                pass_fds=theirs,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                bufsize=0,
                env=environment | {processes.MARK: uuid.uuid4().hex},
            )
        finally:
            for descriptor in theirs:
                os.close(descriptor)
        self._unread = self._output = b""
        self._reader = threading.Thread(target=self._keep_the_tail, daemon=True)
        self._reader.start()

    def send(self, message: object) -> None:
        self._output = b""
        with contextlib.suppress(BrokenPipeError):  # reading the reply will find out why
            os.write(self._requests, pickle.dumps(message, PICKLE_PROTOCOL))

    def read_line(self, seconds: float) -> bytes | None:
        """A line, nothing if the process has died, or None when the time is up."""
        deadline = time.monotonic() + seconds
        while b"\n" not in self._unread:
            wait = min(deadline - time.monotonic(), _POLL_SECONDS)
            if select.select([self._replies], [], [], max(wait, 0))[0]:
                if not (chunk := os.read(self._replies, 2**16)):
                    return b""
                self._unread += chunk
            elif self.popen.poll() is not None:  # a forked child may hold the pipe open
                return b""
            elif wait <= 0:
                return None
        line, self._unread = self._unread.split(b"\n", 1)
        return line

    @property
    def output(self) -> str:
        """The end of what it printed since the last request."""
        return self._output.decode(errors="replace")

    @property
    def killed_from_outside(self) -> bool:
        return -(self.popen.returncode or 0) in _FROM_OUTSIDE

    def cause_of_death(self, note: str) -> str:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.popen.wait(timeout=5)
        self._reader.join(timeout=1)
        code = self.popen.returncode
        how = f"exited with code {code}"
        if code is not None and code < 0:
            how = f"was killed by {processes.signal_name(-code)}"
        said = self.output.split("Fatal Python error")[0].strip().splitlines()
        return f"{how} {note}".strip() + (f": {said[-1][:300]}" if said else ".")

    def stop(self) -> None:
        processes.stop(self.popen)
        os.close(self._requests)
        os.close(self._replies)

    def _keep_the_tail(self) -> None:
        assert self.popen.stdout is not None
        with self.popen.stdout as stream:
            while chunk := stream.read(_KEPT_BYTES):
                self._output = (self._output + chunk)[-_KEPT_BYTES:]
