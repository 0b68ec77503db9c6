"""Listing a file's kernels without importing it here, and without asking a worker twice."""

import json
import os
from dataclasses import asdict
from pathlib import Path

from gemmbench.kernels import registry
from gemmbench.kernels.spec import Spec

# Through which asv's benchmark processes learn what its main process already found.
LISTING_VARIABLE = "GEMMBENCH_LISTING"
_listed: dict[str, list[Spec]] = {}


def list_specs(kernels_file: Path | None) -> list[Spec]:
    if kernels_file is None:
        return [kernel.spec for kernel in registry.builtin().values()]
    if not _listed and (inherited := os.environ.get(LISTING_VARIABLE)):
        for file, specs in json.loads(Path(inherited).read_text()).items():
            _listed[file] = list(map(Spec.from_json, specs))
    if str(kernels_file) not in _listed:
        from gemmbench.measure.client import Options, Worker
        from gemmbench.stacks.stack import Stack, choose_device

        with Worker(Stack(), Options(choose_device(None), kernels_file)) as worker:
            _listed[str(kernels_file)] = worker.specs
    return _listed[str(kernels_file)]


def listing_json() -> str:
    return json.dumps({file: list(map(asdict, specs)) for file, specs in _listed.items()})
