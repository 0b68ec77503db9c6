"""Remembering the probes that a kernel passed, for exactly its code and its stack."""

import contextlib
import gzip
import hashlib
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import Literal

import msgspec

from gemmbench.model.measurement import Outcome
from gemmbench.model.problem import Shape
from gemmbench.stacks import lines
from gemmbench.stacks.builds import tree_digest
from gemmbench.stacks.cache import cache_dir
from gemmbench.stacks.stack import Stack
from gemmbench.support.files import replacing
from gemmbench.worker.files_read import state_of
from gemmbench.worker.protocol import Probed

# A shell changes these from one command to the next.
_SHELL_VARIABLES = ("_", "OLDPWD", "SHLVL")
_LARGEST_ENTRY = 2**25  # bytes, far more than a real one. A larger one is damaged, and not read.


class _Entry(msgspec.Struct):
    format: Literal[1]
    probed: Probed


class PassedProbes:
    def __init__(self, stack: Stack, device: str, *surroundings: object) -> None:
        environment = stack.environment(device)
        variables = sorted(item for item in environment.items() if item[0] not in _SHELL_VARIABLES)
        # Only a compiler reads headers, so the worker's own list of files lacks them.
        headers = [
            tree_digest(root / folder)
            for line in lines.every()
            if line.header_folders and (root := stack.locate(line))
            for folder in line.header_folders
        ]
        self._stack = repr(
            (stack.python, stack.paths, Path.cwd(), variables, headers, surroundings)
        )

    def recall(self, question: object, timed: Collection[Shape]) -> Outcome | None:
        try:
            with gzip.open(self._path(question)) as file:
                probed = msgspec.json.decode(file.read(_LARGEST_ENTRY), type=_Entry).probed
        except (OSError, EOFError, zlib.error, msgspec.MsgspecError):
            return None
        if probed.at is not None and not set(timed) <= set(probed.at):
            return None
        unchanged = all(state_of(path) == state for path, state in probed.files.items())
        return Outcome(**probed.outcome) if unchanged else None

    def remember(self, question: object, probed: Probed) -> None:
        """A failure forgets an earlier pass, which was luck."""
        path = self._path(question)
        with contextlib.suppress(OSError, UnicodeError):  # it only saves time
            path.unlink(missing_ok=True)
            if probed.status == "pass":
                with replacing(path) as partial:
                    partial.write_bytes(gzip.compress(msgspec.json.encode(_Entry(1, probed)), 1))

    def _path(self, question: object) -> Path:
        key = hashlib.sha256(ascii((self._stack, question)).encode()).hexdigest()[:32]
        return cache_dir("probes", f"{key}.json.gz")
