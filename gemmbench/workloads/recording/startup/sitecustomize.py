"""Starts the recorder in each Python of a captured program, which finds this on PYTHONPATH."""

import contextlib
import importlib.machinery
import importlib.util
import os
import sys
from pathlib import Path

_HERE = Path(__file__).resolve().parent


def _load(spec: "importlib.machinery.ModuleSpec | None") -> None:
    if spec and spec.loader:
        sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


def _record(folder: Path) -> None:
    try:
        # By path, since this Python may have no gemmbench, or another one.
        _load(importlib.util.spec_from_file_location("gemmbench", _HERE.parents[2] / "__init__.py"))
        journal = importlib.import_module("gemmbench.workloads.recording.journal")
        journal.record_this_process(folder)
    except Exception as error:  # a Python too old for the recorder must still run the program
        with contextlib.suppress(OSError):
            version = sys.version.split()[0]
            (folder / "failure").write_text(f"{sys.executable} (Python {version}): {error}")


if __name__ == "sitecustomize":
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != _HERE]
    if "GEMMBENCH_CAPTURE" in os.environ:
        _record(Path(os.environ["GEMMBENCH_CAPTURE"]))
    _load(importlib.machinery.PathFinder.find_spec(__name__))  # the one that this file hides
