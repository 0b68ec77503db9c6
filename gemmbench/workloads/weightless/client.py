"""Asking a child process for a model's products, since torch and transformers load slowly."""

import contextlib
import hashlib
import importlib.metadata
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gemmbench.model.product import Workload
from gemmbench.stacks.cache import cache_dir
from gemmbench.support.errors import UsageError
from gemmbench.support.processes import run_tethered
from gemmbench.workloads.workload_file import parse_workload, write_workload

_TIME_LIMIT_SECONDS = 300
_MOST_LAYERS, _MOST_TOKENS = 2_000, 2**22  # beyond any real model, and slow to run
_WORKLOADS = Path(__file__).resolve().parents[1]
_START = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from gemmbench.workloads.weightless.child import main; main()"
)
# These make transformers run a repository's code, fetch a kernel, or ask for a quantiser.
_UNHEEDED = ("auto_map", "attn_implementation", "experts_implementation", "quantization_config")
_OFFLINE = {"HF_HUB_OFFLINE": "1", "USE_HUB_KERNELS": "0", "CUDA_VISIBLE_DEVICES": ""}


def has_transformers() -> bool:
    return bool(_version("transformers"))


def model_workload(
    config: dict[str, Any], tokens: Sequence[int], *, train: bool, device: str
) -> Workload:
    """One pass at each count of tokens."""
    if not has_transformers():
        raise UsageError("a model's products need transformers: pip install transformers")
    if max(tokens) > _MOST_TOKENS:
        raise UsageError(f"--tokens is over the limit for transformers, {_MOST_TOKENS:,}.")
    try:
        cleaned = _cleaned(config)
    except RecursionError:
        raise UsageError("the JSON is nested too deeply.") from None
    request = {"config": cleaned, "tokens": list(tokens), "train": train, "device": device}
    request["quantised"] = bool(config.get("quantization_config"))
    text = json.dumps(request)
    cached = cache_dir("models", f"{_key(text)}.json")
    with contextlib.suppress(OSError, ValueError, AttributeError, UsageError):  # absent or damaged
        return parse_workload(json.loads(cached.read_bytes()))
    workload = _ask_child(text)
    with contextlib.suppress(OSError):  # a cache that cannot be written only costs time
        write_workload(cached, workload)
    return workload


def _cleaned(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_cleaned, value))
    if not isinstance(value, dict):
        return value
    for key in ("num_hidden_layers", "n_layer", "num_layers"):
        if isinstance(value.get(key), int | float) and value[key] > _MOST_LAYERS:
            raise UsageError(f'"{key}" is over the limit, {_MOST_LAYERS:,}.')
    return {
        key: _cleaned(item)
        for key, item in value.items()
        if not any(word in key for word in _UNHEEDED)
    }


def _version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return ""


def _key(request: str) -> str:
    """Of all that decides the answer, this package's own code included."""
    digest = hashlib.sha256(f"{request} {_version('transformers')} {_version('torch')}".encode())
    for path in sorted(_WORKLOADS.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:24]


def _ask_child(request: str) -> Workload:
    # In an empty folder, so that no file of a model's own can be imported by its name.
    with tempfile.TemporaryDirectory(prefix="gemmbench-") as name:
        folder = Path(name)
        (folder / "request.json").write_text(request)
        command = [sys.executable, "-c", _START, str(_WORKLOADS.parents[1])]
        try:
            done = run_tethered(command, _TIME_LIMIT_SECONDS, cwd=folder, env=os.environ | _OFFLINE)
        except subprocess.TimeoutExpired:
            raise UsageError(
                f"transformers had not run this model after {_TIME_LIMIT_SECONDS} s."
            ) from None
        if (folder / "workload.json").exists():
            return parse_workload(json.loads((folder / "workload.json").read_bytes()))
        if (folder / "refusal.txt").exists():
            raise UsageError((folder / "refusal.txt").read_text(errors="replace"))
        last = done.stdout.strip().rpartition("\n")[2] or f"exit code {done.returncode}"
        raise UsageError(f"transformers stopped while running this model: {last:.300}")
