"""The shell command that makes a comparison again, later and in another clone."""

import contextlib
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from gemmbench.stacks import git
from gemmbench.stacks.catalog import Catalog
from gemmbench.stacks.sides import Side
from gemmbench.support.errors import UsageError
from gemmbench.support.secrets import without_credentials

_HASH_DIGITS = 12
_HIDDEN = re.compile(r"\b([A-Z_][A-Z0-9_]*)=hidden(?=,|$)")


def rerun_command(
    catalog: Catalog, sides: Sequence[Side], options: Sequence[str], on_both: Sequence[str] = ()
) -> str:
    """It names commits by their hashes, since a branch moves on. `on_both` joins each side."""
    words = ["gemmbench", "compare", *(",".join([_side(catalog, s), *on_both]) for s in sides)]
    words += (shlex.quote(without_credentials(option)) for option in options)
    top = catalog.default and not git.is_url(catalog.default.source) and catalog.default.work_tree
    if not top or top not in Path.cwd().parents:
        return " ".join(words)
    folder = str(Path.cwd().relative_to(top))
    return f'cd "$(git rev-parse --show-toplevel)"/{shlex.quote(folder)} && {" ".join(words)}'


def _side(catalog: Catalog, side: Side) -> str:
    name = ",".join(_fixed(catalog, side, item) for item in side.name.split(","))
    # A secret comes from the reader's own environment. split() puts its name at the odd places.
    parts = _HIDDEN.split(without_credentials(name))
    return "".join(
        f'{part}="${part}"' if index % 2 else part and shlex.quote(part)
        for index, part in enumerate(parts)
    )


def _fixed(catalog: Catalog, side: Side, item: str) -> str:
    with contextlib.suppress(UsageError):
        if any(p.commit for p in side.points) and (point := catalog.point(item)).commit:
            is_default = catalog.default and catalog.default.line == point.line
            return ("" if is_default else point.line) + point.commit[:_HASH_DIGITS]
    return item
