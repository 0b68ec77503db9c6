"""Listing a file's kernels without importing it here."""

from collections.abc import Callable, Sequence
from pathlib import Path

from gemmbench.backends import registry
from gemmbench.model.spec import Spec
from gemmbench.stacks.stack import Stack, choose_device
from gemmbench.support.errors import BrokenStack, Unavailable, UsageError
from gemmbench.worker.client import Options, Worker


def list_specs(
    kernels_file: Path | None, other_stacks: Sequence[Callable[[], Stack]] = ()
) -> list[Spec]:
    """`other_stacks` are tried in turn, for a file that imports what only some commits have."""
    if kernels_file is None:
        return [kernel.spec for kernel in registry.builtin().values()]
    errors: list[Exception] = []
    for make in (Stack, *other_stacks):
        try:
            with Worker(make(), Options(choose_device(None), kernels_file)) as worker:
                return worker.introduction.specs
        except (UsageError, Unavailable, BrokenStack) as error:
            errors.append(error)
    # Where no commit built, that is why the file finds nothing to import.
    raise errors[-1 if all(isinstance(error, Unavailable) for error in errors[1:]) else 0]
