"""Telling the parent what a worker is doing, so that it can hold each phase to its own limit."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Literal, NamedTuple

# A kernel's call that is inside one of these is compiling or importing, not hanging.
_COMPILERS = (
    *("triton/compiler/", "triton/runtime/build.py", "triton/runtime/driver.py"),
    *("torch/utils/cpp_extension.py", "torch/_dynamo/convert_frame.py", "torch/_inductor/compile_"),
    *("gemmbench/stacks/builds.py", "backend/compiler.py", "library_defaults.py"),
    "<frozen importlib._bootstrap",
)
_WATCH_SECONDS = 0.1


class Phase(NamedTuple):
    name: Literal["start", "compile", "judge", "call"]
    note: str = ""  # finishes "it crashed ..."
    calls: int = 1
    # The last call's, so that it can be made again.
    shape: str = ""
    layouts: str = ""


_report: Callable[[Phase], None] | None = None
_current = Phase("judge")
_lock = threading.Lock()


def report_to(report: Callable[[Phase], None]) -> None:
    global _report
    _report = report
    threading.Thread(target=_watch, args=(threading.get_ident(),), daemon=True).start()


@contextlib.contextmanager
def calling(note: str, calls: int = 1, call: tuple[str, str] = ("", "")) -> Iterator[None]:
    """Marks code that runs the kernel `calls` times."""
    outer = _current
    _enter(Phase("call", note, calls, *call))
    try:
        yield
    finally:
        _enter(outer if outer.name == "call" else _current._replace(name="judge"))


def current() -> Phase:
    return _current


def reset() -> None:
    _enter(Phase("judge"))


def _enter(phase: Phase) -> None:
    global _current
    with _lock:
        _current = phase
        if _report:
            _report(phase)


def _watch(main_thread: int) -> None:
    assert _report is not None
    compiling_in = None
    while True:
        time.sleep(_WATCH_SECONDS)
        with _lock:
            if _current.name != "call":
                continue
            compiling = _is_compiling(sys._current_frames().get(main_thread))
            if compiling != (compiling_in is _current):
                compiling_in = _current if compiling else None
                _report(_current._replace(name="compile") if compiling else _current)


def _is_compiling(frame: FrameType | None) -> bool:
    while frame is not None:
        code = frame.f_code
        tuning = code.co_name == "_bench" and code.co_filename.endswith("autotuner.py")
        if tuning or any(marker in code.co_filename for marker in _COMPILERS):
            return True
        frame = frame.f_back
    return False
