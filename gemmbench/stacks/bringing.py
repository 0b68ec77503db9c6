"""Giving the overlay of a package's release what that release needs."""

import contextlib
import functools
import hashlib
import shutil
from collections.abc import Collection
from importlib.metadata import Distribution
from pathlib import Path

from gemmbench.model.point import Point
from gemmbench.stacks import index, lines, needs
from gemmbench.stacks.cache import cache_dir, made_once
from gemmbench.stacks.distributions import canonical, distribution, modules_of, versions_in
from gemmbench.stacks.needs import ALONE, cache_tag, for_python, from_index
from gemmbench.stacks.stack import Stack
from gemmbench.support.errors import Unavailable
from gemmbench.support.processes import run_tethered
from gemmbench.support.progress import say

_IMPORT_SECONDS = 1800  # some packages compile when they are first imported


def package_in(overlay: Path, point: Point) -> Distribution:
    if package := distribution(lines.get(point.line).package, [str(overlay)]):
        return package
    raise Unavailable(f"{overlay} does not hold {point}. Delete that folder.")


def with_its_needs(point: Point, alone: Path, python: Path | None, named: Collection[str]) -> Path:
    """One folder for the release and what it lacks, since their wheels may share a package.

    `named` are the packages of the stack's other points, which stay as the user chose them.
    """
    paths = needs.import_path(python)
    listed = needs.requirements_of(package_in(alone, point))
    if not (lacking := needs.unmet(listed, [str(alone), *paths])):
        return alone
    torchs, overlay = needs.belonging_to_torch(paths), alone
    held = {*torchs, *named}
    wanted = [one for one in listed if canonical(one.name) not in held]

    def fill(folder: Path) -> None:
        if pins := needs.missing(wanted, python, held):
            say(f"Installing what {point} needs: {', '.join(pins)}")
            _install_pins(pins, python, folder)
        shutil.copytree(
            alone, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".complete")
        )

    if any(one in wanted for one in lacking):
        # What is lacking depends on all that is installed.
        key = repr((sorted(versions_in(*paths).items()), sorted(held))).encode()
        name = f"{alone.name}-with-{hashlib.sha256(key).hexdigest()[:12]}"
        overlay = made_once(cache_dir("overlays", name), fill)
    if refused := [str(one) for one in lacking if canonical(one.name) in torchs]:
        _require_import(point, overlay, python, " and ".join(refused))
    return overlay


def _install_pins(pins: list[str], python: Path | None, folder: Path) -> None:
    command = [*for_python(python), "install", *ALONE, f"--target={folder}", *from_index(), *pins]
    if cache_tag(python) != cache_tag(None):
        index.pip(*command)
        return
    with contextlib.suppress(Unavailable):
        index.pip(*command, "--no-index")
        return
    index.download_into_cache("--no-deps", *pins)  # so that the next release finds them there
    index.pip(*command, "--no-index")


@functools.cache  # a stack is made again for each use
def _require_import(point: Point, overlay: Path, python: Path | None, refused: str) -> None:
    """Many pins are only cautious. Where one is real, a crash is no fault of the release."""
    wish = f"{point} asks for {refused}, and torch is never replaced"
    modules = list(modules_of(package_in(overlay, point)))[:1]
    stack = Stack(overlays={point.line: overlay}, other_python=python)
    command = [stack.python, "-c", f"import {', '.join(['torch', *modules])}"]
    done = run_tethered(command, _IMPORT_SECONDS, env=stack.environment("cpu"), cwd=overlay)
    if done.returncode:
        last = (done.stdout.strip().splitlines() or ["it crashed"])[-1][:200]
        raise Unavailable(f"{wish}. On the one that is here it does not import: {last}")
    say(f"Warning: {wish}. It runs on the one that is here.")
