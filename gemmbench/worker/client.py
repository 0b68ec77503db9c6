"""The parent's side of a worker: asking, holding it to time limits, and replacing it."""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from gemmbench.model.measurement import Outcome
from gemmbench.model.spec import Spec
from gemmbench.stacks.builds import COMPILE_LIMIT_SECONDS
from gemmbench.stacks.stack import Stack
from gemmbench.support import processes
from gemmbench.support.errors import BrokenStack, UsageError

DEFAULT_TIMEOUT = 30.0
# Start-up may compile, since a user's file can build an extension as it is imported.
_LIMITS = {"start": COMPILE_LIMIT_SECONDS, "compile": COMPILE_LIMIT_SECONDS, "judge": 600}
_DOING = {"start": "start-up", "compile": "compiling", "judge": "judging", "call": "a call"}
_POLL_SECONDS = 0.5


@dataclass(frozen=True)
class Options:
    device: str
    kernels_file: Path | None = None
    timeout: float = DEFAULT_TIMEOUT
    seed: int = 0


class _Lost(Exception):
    """The worker died or hung."""


class Worker:
    """Starts on first use, and again after a crash."""

    def __init__(self, stack: Stack, options: Options) -> None:
        self._stack, self._options = stack, options
        self._process: subprocess.Popen[bytes] | None = None
        self._introduction: dict[str, Any] | None = None
        self._launcher = threading.current_thread()
        self._ready = False
        self._tainted_by: str | None = None

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def specs(self) -> list[Spec]:
        return [Spec.from_json(spec) for spec in self._introduced()["specs"]]

    @property
    def versions(self) -> dict[str, str]:
        return dict(self._introduced()["versions"])

    @property
    def introduction(self) -> dict[str, Any]:
        return self._introduced()

    @contextlib.contextmanager
    def on_one_core(self) -> Iterator[None]:
        """A CPU's cores differ from moment to moment, so workers that take turns share one."""
        single = self._stack.environment(self._options.device).get("OMP_NUM_THREADS") == "1"
        if not (single and self._process and sys.platform == "linux"):
            yield
            return
        process, allowed = self._process, os.sched_getaffinity(0)
        # By our own process, so that two comparisons on one host seldom choose the same.
        with contextlib.suppress(OSError):
            os.sched_setaffinity(process.pid, [sorted(allowed)[os.getpid() % len(allowed)]])
        try:
            yield
        finally:
            if process.poll() is None:
                with contextlib.suppress(OSError):
                    os.sched_setaffinity(process.pid, allowed)

    def launch(self) -> None:
        """Starts the process, without waiting for it to import torch."""
        if self._process is not None:
            return
        self._files, self._launcher = contextlib.ExitStack(), threading.current_thread()
        self._log = self._files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        their_requests, self._requests = os.pipe()
        self._replies, their_replies = os.pipe()
        for descriptor in (self._requests, self._replies):
            self._files.callback(os.close, descriptor)
        self._unread, self._log_start = b"", 0
        theirs = (their_requests, their_replies)
        script = str(Path(__file__).with_name("bootstrap.py"))
        try:
            self._process = processes.start(
                [self._stack.python, "-u", script, *map(str, theirs)],
                pass_fds=theirs,
                stdout=self._log,
                stderr=subprocess.STDOUT,
                env=self._stack.environment(self._options.device),
            )
        finally:
            for descriptor in theirs:
                os.close(descriptor)
        file = self._options.kernels_file
        self._send(
            paths=self._stack.paths,
            stand_ins={
                str(tree.work_tree): str(tree.folder)
                for tree in self._stack.trees
                if tree.work_tree not in (None, tree.folder)
            },
            device=self._options.device,
            kernels_file=file and str(file),
            seed=self._options.seed,
            load=self._stack.modules_to_load,
        )

    def ask(self, action: str, kernel: str, **request: Any) -> dict[str, Any]:
        """The reply: an Outcome's or a Measurement's fields. A crash or hang is a reply too."""
        # A worker dies with the thread that started it, which is no fault of the next kernel's.
        if self._tainted_by not in (None, kernel) or not self._launcher.is_alive():
            self.close()
        self._wait_until_ready()
        self._log_start = os.fstat(self._log.fileno()).st_size
        self._send(action=action, kernel=kernel, **{"tile": None, **request})
        try:
            message = self._receive("judge")
        except _Lost as lost:
            outcome = Outcome("crashed", f"It {lost}", log=self._log_text())
            self.close()
            return asdict(outcome)
        if message.get("broken"):
            self.close()
        elif message.get("tainted"):
            self._tainted_by = kernel
        reply: dict[str, Any] = message["reply"]
        return reply

    def close(self) -> None:
        if self._process is not None:
            processes.stop(self._process)
            self._files.close()
        self._process, self._ready, self._tainted_by = None, False, None

    def _introduced(self) -> dict[str, Any]:
        if self._introduction is None:
            self._wait_until_ready()
        assert self._introduction is not None
        return self._introduction

    def _wait_until_ready(self) -> None:
        if self._ready:
            return
        self.launch()
        try:
            reply = self._receive("start")["reply"]
        except _Lost as lost:
            key = "usage_error" if self._options.kernels_file else "error"
            what = f"{self._options.kernels_file} does not import: it" if key != "error" else "it"
            reply = {key: f"{what} {lost}"}
        if "origins" not in reply:
            self.close()
            if "usage_error" in reply:
                raise UsageError(reply["usage_error"])
            raise BrokenStack(f"the worker does not start: {reply['error']}")
        try:
            self._stack.check_origins(reply["origins"])
        except BrokenStack:
            self.close()
            raise
        self._introduction, self._ready = reply, True

    def _send(self, **message: Any) -> None:
        with contextlib.suppress(BrokenPipeError):  # reading the reply will find out why
            os.write(self._requests, json.dumps(message).encode() + b"\n")

    def _receive(self, first_phase: str) -> dict[str, Any]:
        message: dict[str, Any] = {"phase": first_phase}
        while "reply" not in message:
            phase, note = message["phase"], message.get("note", "")
            limit = _LIMITS.get(phase) or self._options.timeout * message["calls"]
            line = self._read_line(time.monotonic() + limit)
            if line is None:
                raise _Lost(
                    f"timed out {note}".strip() + f": {_DOING[phase]} hung for {limit:g} s."
                )
            if not line:
                raise _Lost(self._cause_of_death(note))
            message = json.loads(line)
        return message

    def _read_line(self, deadline: float) -> bytes | None:
        """A line, nothing if the worker has died, or None at the deadline."""
        assert self._process is not None
        while b"\n" not in self._unread:
            wait = min(deadline - time.monotonic(), _POLL_SECONDS)
            if select.select([self._replies], [], [], max(wait, 0))[0]:
                if not (chunk := os.read(self._replies, 2**16)):
                    return b""
                self._unread += chunk
            elif self._process.poll() is not None:  # a forked child may hold the pipe open
                return b""
            elif wait <= 0:
                return None
        line, self._unread = self._unread.split(b"\n", 1)
        return line

    def _cause_of_death(self, note: str) -> str:
        assert self._process is not None
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout=5)
        code = self._process.returncode
        if code is not None and code < 0:
            how = f"was killed by {signal.Signals(-code).name} ({signal.strsignal(-code)})"
        else:
            how = f"exited with code {code}"
        said = self._log_text().split("Fatal Python error")[0].strip().splitlines()
        return f"{how} {note}".strip() + (f": {said[-1][:300]}" if said else ".")

    def _log_text(self) -> str:
        descriptor = self._log.fileno()
        start = max(self._log_start, os.fstat(descriptor).st_size - 2**16)
        return os.pread(descriptor, 2**16, start).decode(errors="replace")
