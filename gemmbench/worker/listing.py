"""Listing a file's kernels without importing it here, and without asking a worker twice."""

import json
import os
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from gemmbench.backends import registry
from gemmbench.model.spec import Spec
from gemmbench.support.errors import BrokenStack, Unavailable, UsageError

if TYPE_CHECKING:
    from gemmbench.stacks.stack import Stack

# Through which asv's benchmark processes learn what its main process already found.
LISTING_VARIABLE = "GEMMBENCH_LISTING"
_listed: dict[str, list[Spec]] = {}
# For a file that imports what only a repository's commits have.
other_stacks: list[Callable[[], "Stack"]] = []


def list_specs(kernels_file: Path | None) -> list[Spec]:
    if kernels_file is None:
        return [kernel.spec for kernel in registry.builtin().values()]
    if not _listed and (inherited := os.environ.get(LISTING_VARIABLE)):
        for file, specs in json.loads(Path(inherited).read_text()).items():
            _listed[file] = list(map(Spec.from_json, specs))
    if str(kernels_file) not in _listed:
        _listed[str(kernels_file)] = _ask_a_worker(kernels_file)
    return _listed[str(kernels_file)]


def _ask_a_worker(kernels_file: Path) -> list[Spec]:
    from gemmbench.stacks.stack import Stack, choose_device
    from gemmbench.worker.client import Options, Worker

    errors: list[Exception] = []
    for make in (Stack, *other_stacks):
        try:
            with Worker(make(), Options(choose_device(None), kernels_file)) as worker:
                return worker.specs
        except (UsageError, Unavailable, BrokenStack) as error:
            errors.append(error)
    # Where no commit built, that is why the file finds nothing to import.
    raise errors[-1 if all(isinstance(error, Unavailable) for error in errors[1:]) else 0]


def listing_json() -> str:
    return json.dumps({file: list(map(asdict, specs)) for file, specs in _listed.items()})
