"""Telling the parent what a worker is doing, so that it can hold each phase to its own limit."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

# A kernel's call that is inside one of these is compiling or importing, not hanging.
_COMPILERS = (
    *("triton/compiler/", "triton/runtime/build.py", "triton/runtime/driver.py"),
    *("torch/utils/cpp_extension.py", "torch/_dynamo/convert_frame.py", "torch/_inductor/compile_"),
    *("gemmbench/stacks/builds.py", "backend/compiler.py", "library_defaults.py"),
    "<frozen importlib._bootstrap",
)
_WATCH_SECONDS = 0.1

_report: Callable[[dict[str, Any]], None] | None = None
_current: dict[str, Any] = {"phase": "judge"}
_lock = threading.Lock()
last_note = ""


def report_to(report: Callable[[dict[str, Any]], None]) -> None:
    global _report
    _report = report
    threading.Thread(target=_watch, args=(threading.get_ident(),), daemon=True).start()


@contextlib.contextmanager
def calling(note: str, calls: int = 1) -> Iterator[None]:
    """Marks code that runs the kernel `calls` times. `note` finishes "it crashed ..."."""
    global last_note
    last_note = note
    _enter({"phase": "call", "note": note, "calls": calls})
    try:
        yield
    finally:
        _enter({"phase": "judge", "note": note})


def _enter(phase: dict[str, Any]) -> None:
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
            if _current["phase"] != "call":
                continue
            compiling = _is_compiling(sys._current_frames().get(main_thread))
            if compiling != (compiling_in is _current):
                compiling_in = _current if compiling else None
                _report({**_current, "phase": "compile"} if compiling else _current)


def _is_compiling(frame: FrameType | None) -> bool:
    while frame is not None:
        code = frame.f_code
        tuning = code.co_name == "_bench" and code.co_filename.endswith("autotuner.py")
        if tuning or any(marker in code.co_filename for marker in _COMPILERS):
            return True
        frame = frame.f_back
    return False
