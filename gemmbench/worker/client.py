"""The parent's side of a worker: asking, holding it to time limits, and replacing it."""

import contextlib
import json
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar, cast

import msgspec

from gemmbench.model.measurement import Outcome
from gemmbench.stacks.builds import COMPILE_LIMIT_SECONDS
from gemmbench.stacks.stack import Stack
from gemmbench.support.errors import BrokenStack, UsageError
from gemmbench.support.phases import Phase
from gemmbench.worker.process import WorkerProcess
from gemmbench.worker.protocol import Answer, Introduction, Request, Start, Target

DEFAULT_TIMEOUT = 30.0
# Start-up may compile, since a user's file can build an extension as it is imported.
_LIMITS = {"start": COMPILE_LIMIT_SECONDS, "compile": COMPILE_LIMIT_SECONDS, "judge": 600}
_DOING = {"start": "start-up", "compile": "compiling", "judge": "judging", "call": "a call"}
# Each of these is shown by many calls in one worker, and may not show again in the next.
_RARE_FAULTS = ("race", "unsteady", "timed-output")
_Reply = TypeVar("_Reply", bound=Outcome)


@dataclass(frozen=True)
class Options:
    device: str
    kernels_file: Path | None = None
    timeout: float = DEFAULT_TIMEOUT
    seed: int = 0
    quick: bool = False


class _Lost(Exception):
    """The worker died or hung."""

    def __init__(self, how: str, phase: Phase) -> None:
        super().__init__(how)
        self.phase = phase


class Worker:
    """Starts on first use, and again after a crash."""

    def __init__(self, stack: Stack, options: Options) -> None:
        self._stack, self._options = stack, options
        self._process: WorkerProcess | None = None
        self._introduction: Introduction | None = None
        self._ready = self._tainted = self._killed_from_outside = self._has_one_thread = False
        self._served: list[str] = []  # the kernels that this process has run, the last one last
        self._known_wrong: set[str] = set()  # the targets that failed alone

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def introduction(self) -> Introduction:
        if self._introduction is None:
            self._wait_until_ready()
        assert self._introduction is not None
        return self._introduction

    @property
    def tainted(self) -> bool:
        """Whether the kernel that it last ran left something that must not reach another."""
        return self._tainted

    @contextlib.contextmanager
    def on_one_core(self) -> Iterator[None]:
        """A CPU's cores differ from moment to moment, so workers that take turns share one."""
        if not (self._has_one_thread and self._process and sys.platform == "linux"):
            yield
            return
        process, allowed = self._process.popen, os.sched_getaffinity(0)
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
        stack, options = self._stack, self._options
        environment = stack.environment(options.device)
        self._has_one_thread = environment.get("OMP_NUM_THREADS") == "1"
        self._process = WorkerProcess(stack.python, environment)
        stand_ins = {
            str(tree.work_tree): str(tree.folder)
            for tree in stack.trees
            if tree.work_tree not in (None, tree.folder)
        }
        file = str(options.kernels_file) if options.kernels_file else None
        self._process.send(
            Start(stack.paths, stand_ins, options.device, file, options.seed, stack.watched)
        )

    def ask(self, target: Target, request: Request[_Reply], *, confirm: bool = True) -> _Reply:
        """A crash or a hang is a reply too. A failure counts once it is seen alone."""
        first, alone = self._ask_once(target, request)
        if not (first.wrong and request.can_repeat) or first.fault == "build":
            return first
        doubtful = confirm and not alone and repr(target) not in self._known_wrong
        reply = first
        if doubtful or self._killed_from_outside:
            self.close()
            reply, _ = self._ask_once(target, request)
        if not reply.wrong and first.fault in _RARE_FAULTS:
            reply = first
        if reply.wrong:
            self._known_wrong.add(repr(target))
        else:
            reply.warnings.append(
                f"It was right alone in a fresh worker, after this: {first.reason}"
            )
        return reply

    def close(self) -> None:
        if self._process is not None:
            self._process.stop()
        self._process, self._ready, self._tainted, self._served = None, False, False, []

    def _ask_once(self, target: Target, request: Request[_Reply]) -> tuple[_Reply, bool]:
        """The reply, and whether its worker had run no other kernel."""
        name, self._killed_from_outside = repr(target), False
        # A worker dies with the thread that started it, which is no fault of the next kernel's.
        orphaned = self._process is not None and not self._process.launcher.is_alive()
        if orphaned or (self._tainted and self._served[-1] != name):
            self.close()
        process = self._wait_until_ready()
        self._served = [*(other for other in self._served if other != name), name]
        alone = len(self._served) == 1
        process.send((target, request))
        try:
            answer = self._receive(Phase("judge"))
        except _Lost as lost:
            self._killed_from_outside = process.killed_from_outside
            self.close()
            reply = request.reply("crashed", f"It {lost}", log=process.output)
            reply.failed_shape, reply.failed_layouts = lost.phase.shape, lost.phase.layouts
            return cast(_Reply, reply), alone
        self._tainted |= answer.tainted
        if answer.broken:
            self.close()
        return cast(_Reply, msgspec.convert(answer.reply, request.reply)), alone

    def _wait_until_ready(self) -> WorkerProcess:
        if not self._ready:
            try:
                self._introduction = self._start()
            except (UsageError, BrokenStack):
                self.close()
                raise
        assert self._process is not None
        self._ready = True
        return self._process

    def _start(self, tries: int = 2) -> Introduction:
        self.launch()
        assert self._process is not None
        try:
            introduction = msgspec.convert(self._receive(Phase("start")).reply, Introduction)
        except _Lost as lost:
            if self._process.killed_from_outside and tries > 1:
                self.close()
                return self._start(tries - 1)
            if file := self._options.kernels_file:
                raise UsageError(f"{file} does not import: it {lost}") from None
            introduction = Introduction(error=f"it {lost}")
        if introduction.usage_error:
            raise UsageError(introduction.usage_error)
        if introduction.error:
            raise BrokenStack(f"the worker does not start: {introduction.error}")
        self._stack.check_origins(introduction.origins)
        return introduction

    def _receive(self, phase: Phase) -> Answer:
        assert self._process is not None
        while True:
            limit = _LIMITS.get(phase.name) or self._options.timeout * phase.calls
            line = self._process.read_line(limit)
            if line is None:
                how = f"timed out {phase.note}".strip()
                raise _Lost(f"{how}: {_DOING[phase.name]} hung for {limit:g} s.", phase)
            if not line:
                raise _Lost(self._process.cause_of_death(phase.note), phase)
            message = json.loads(line)
            if isinstance(message, dict):
                return msgspec.convert(message, Answer)
            phase = msgspec.convert(message, Phase)
