"""Starts a worker in any Python that has torch and numpy. Run as a script, never imported."""

import importlib.util
import sys
from pathlib import Path

if __name__ == "__main__":
    package = Path(__file__).resolve().parents[1]
    # This folder's modules must not hide the standard library's.
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != package / "worker"]
    # By path, so that neither an overlay nor another environment can swap in another gemmbench.
    spec = importlib.util.spec_from_file_location("gemmbench", package / "__init__.py")
    assert spec is not None and spec.loader is not None
    sys.modules["gemmbench"] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    importlib.import_module("gemmbench.worker.server").serve(*map(int, sys.argv[1:]))
