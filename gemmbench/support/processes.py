"""Child processes that never outlive the run that started them."""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from pathlib import Path
from typing import Any

MARK = "GEMMBENCH_WORKER"  # a variable with a value of its own for each worker
_PR_SET_PDEATHSIG = 1
_MOST_DESCRIPTORS = 2**12
_SECONDS_TO_WIND_DOWN = 10
_running: set["subprocess.Popen[Any]"] = set()
_starting, _winding_down = threading.Lock(), threading.Event()
# A thread sets this to be given each process that it starts, so that another can pause or stop it.
on_start: ContextVar[Callable[["subprocess.Popen[Any]"], None]] = ContextVar("on_start")


def die_with_parent() -> None:
    """Has the kernel kill this process when its parent ends, even in the middle of a hang."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def take_descendants_along() -> None:
    """Leaves a watchdog that kills them when this process ends, however it ends.

    It finds those that left this process's group by the MARK that they inherited.
    """
    leader, mark = os.getpid(), f"{MARK}={os.environ.get(MARK)}\0".encode()
    if sys.platform != "linux" or MARK not in os.environ or os.fork():
        return
    os.setsid()  # or it would be killed with the group
    os.closerange(0, _MOST_DESCRIPTORS)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGHUP)
    while os.getppid() == leader:
        signal.sigtimedwait([signal.SIGHUP], 1)
    with contextlib.suppress(OSError):
        os.killpg(leader, signal.SIGKILL)
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if int(process.name) != os.getpid() and mark in (process / "environ").read_bytes():
                os.kill(int(process.name), signal.SIGKILL)
    os._exit(0)


def signal_name(number: int) -> str:
    """Real-time signals, but for the first and the last, have only a number."""
    names = {int(known): known.name for known in signal.Signals}
    return f"{names.get(number, f'signal {number}')} ({signal.strsignal(number)})"


def start(command: Sequence[str], **options: Any) -> "subprocess.Popen[Any]":
    """Starts a process in a group of its own, so that `stop` reaches its children too."""
    with _starting:
        if _winding_down.is_set():
            raise KeyboardInterrupt
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, start_new_session=True, **options
        )
        _running.add(process)
    if tell := on_start.get(None):
        tell(process)
    return process


def signal_session(process: "subprocess.Popen[Any]", number: int) -> set[int]:
    """Signals it and its descendants, and returns their groups: ninja gives each job its own."""
    with contextlib.suppress(OSError):
        os.killpg(process.pid, number)  # first, so that it starts no more
    groups = {process.pid}
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            pid = int(entry.name)
            if os.getsid(pid) == process.pid and (group := os.getpgid(pid)) not in groups:
                groups.add(group)
                os.killpg(group, number)
    return groups


def stop(process: "subprocess.Popen[Any]") -> None:
    signal_session(process, signal.SIGKILL)
    process.wait()
    _running.discard(process)


def stop_gently(process: "subprocess.Popen[Any]") -> None:
    """Lets it first tidy up, and stop those of its children that are in other process groups."""
    process.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(_SECONDS_TO_WIND_DOWN)
    stop(process)


def stop_all() -> None:
    for process in list(_running):
        stop(process)


@contextlib.contextmanager
def thread_pool(size: int) -> Iterator[ThreadPoolExecutor]:
    """For threads that wait on processes. An error or interrupt stops those, and bars new ones."""
    pool = ThreadPoolExecutor(size)
    try:
        yield pool
    except BaseException:
        with winding_down():
            pool.shutdown(cancel_futures=True)
        raise
    pool.shutdown(cancel_futures=True)


@contextlib.contextmanager
def winding_down() -> Iterator[None]:
    """Stops every process, and bars new ones while the threads that wait on them finish."""
    with _starting:
        _winding_down.set()
    try:
        stop_all()
        yield
    finally:
        _winding_down.clear()


def run_tethered(
    command: Sequence[str], timeout: float, **options: Any
) -> "subprocess.CompletedProcess[str]":
    """Like subprocess.run, with both streams as `stdout`. An interrupt stops the whole group."""
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "errors": "replace"}
    process = start(command, **streams, **options)
    try:
        output, _ = process.communicate(timeout=timeout)
    finally:
        stop(process)
    return subprocess.CompletedProcess(command, process.returncode, output)
