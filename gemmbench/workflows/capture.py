"""`gemmbench capture`."""

import contextlib
import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gemmbench.model.product import Workload
from gemmbench.support.errors import UsageError
from gemmbench.support.files import require_writable
from gemmbench.support.processes import die_with_parent, signal_name
from gemmbench.workloads.recording import journal
from gemmbench.workloads.workload_file import write_workload

# The file is written along the way too, in case this process is killed with the program.
_FIRST_SAVE_SECONDS, _LONGEST_PAUSE_SECONDS = 2.0, 30.0


@dataclass(frozen=True)
class Capture:
    workload: Workload  # written only if it has products
    processes: int
    failed: bool
    interrupted_by: int | None  # a signal
    why_empty: str


def capture(command: Sequence[str], output: Path) -> Capture:
    require_writable(output, "-o")
    if any(_same_file(output, word) for word in command):
        raise UsageError(f"-o: {output} is part of the command, and would be overwritten.")
    with tempfile.TemporaryDirectory(prefix="gemmbench-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        program = _start(command, folder)
        with _forwarding_signals(program) as received:
            _wait(program, folder, output)
            workload, processes = journal.read_journals(folder)
            notes = _notes(program.returncode, bool(received), folder)
            workload = replace(workload, notes=notes)
            if workload.products:
                write_workload(output, workload)
        interrupt = received[0] if received else None
        return Capture(workload, processes, program.returncode != 0, interrupt, _why_empty(folder))


def _same_file(output: Path, word: str) -> bool:
    with contextlib.suppress(OSError, ValueError):
        return output.is_file() and output.samefile(word)
    return False


def _start(command: Sequence[str], folder: Path) -> "subprocess.Popen[bytes]":
    """With this terminal and its input, as if the user had started it."""
    search_path = filter(None, [str(journal.STARTUP_FOLDER), os.environ.get("PYTHONPATH")])
    variables = {"PYTHONPATH": os.pathsep.join(search_path), journal.FOLDER_VARIABLE: str(folder)}
    try:
        return subprocess.Popen(command, env=os.environ | variables, preexec_fn=die_with_parent)
    except OSError as error:
        hint = f" Write: -- python {command[0]}" if command[0].endswith(".py") else ""
        raise UsageError(f"{command[0]!r} cannot be run: {error.strerror}.{hint}") from None


@contextlib.contextmanager
def _forwarding_signals(program: "subprocess.Popen[bytes]") -> Iterator[list[int]]:
    """The program stops in its own way, and may save a checkpoint. A second signal kills it."""
    received: list[int] = []

    def forward(number: int, frame: object) -> None:
        if received:
            program.kill()
        elif not (number == signal.SIGINT and _in_foreground()):
            program.send_signal(number)
        received.append(number)

    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, forward) for number in heeded}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _in_foreground() -> bool:
    """If so, the terminal has already sent Ctrl-C to the program too."""
    with contextlib.suppress(OSError):
        return os.tcgetpgrp(0) == os.getpgrp()
    return False


def _wait(program: "subprocess.Popen[bytes]", folder: Path, output: Path) -> None:
    pause = _FIRST_SAVE_SECONDS
    while True:
        with contextlib.suppress(subprocess.TimeoutExpired):
            program.wait(pause)
            return
        workload, _ = journal.read_journals(folder)
        if workload.products and (output.is_file() or not output.exists()):
            with contextlib.suppress(OSError):  # the last save reports it
                write_workload(output, replace(workload, notes=("The capture had not ended.",)))
            pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)


def _notes(code: int, interrupted: bool, folder: Path) -> tuple[str, ...]:
    notes = []
    if interrupted:
        notes.append("The program was interrupted.")
    elif code < 0:
        notes.append(f"The program was killed by {signal_name(-code)}.")
    elif code:
        notes.append(f"The program failed, with exit code {code}.")
    if (folder / journal.FAILURE).exists():
        reason = (folder / journal.FAILURE).read_text(errors="replace")
        notes.append(f"A process could not be recorded in full: {reason}.")
    return tuple(notes)


def _why_empty(folder: Path) -> str:
    if not (folder / journal.PYTHON_STARTED).exists():
        return (
            "the recorder started in no Python. It travels in PYTHONPATH, which a container, "
            "`python -I` or a script that sets it may drop. There, use `with gemmbench.capture`"
        )
    if not (folder / journal.TORCH_IMPORTED).exists():
        return "the program ran no matrix product of torch's: it never imported torch"
    return "the program ran no matrix product that can be recorded"
