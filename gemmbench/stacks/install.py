"""Installing points into the cache. The user's own environment is never changed."""

import shutil
import sys
import venv
from collections.abc import Callable, Iterable
from pathlib import Path

from gemmbench.errors import UsageError
from gemmbench.files import locked
from gemmbench.report.progress import say
from gemmbench.stacks import index
from gemmbench.stacks.cache import cache_dir
from gemmbench.stacks.lines import LINES, Point
from gemmbench.stacks.stack import Stack, installed_point, installed_version

_COMPLETE = ".complete"


def stack_with(points: Iterable[Point]) -> Stack:
    """Raises Unavailable if a point cannot be had."""
    points = tuple(dict.fromkeys(points))
    if len({point.line for point in points}) < len(points):
        raise UsageError(
            f"A stack holds one release of each library: {', '.join(map(str, points))}"
        )
    absent = [point for point in points if point != installed_point(point.line)]
    environment = next((_environment(p) for p in absent if LINES[p.line].own_environment), None)
    # Another torch brings its own Triton, which would hide the installed one.
    needed = points if environment else absent
    overlays = {p.line: _overlay(p) for p in needed if not LINES[p.line].own_environment}
    return Stack(points, overlays, environment)


def _overlay(point: Point) -> Path:
    def fill(folder: Path) -> None:
        wheel = str(index.wheel_of(point))
        options = ("--no-deps", "--no-index", "--no-compile", "--no-user")
        index.pip("install", *options, f"--target={folder}", wheel)

    return _once(cache_dir("overlays", f"{point}-{sys.implementation.cache_tag}"), fill)


def _environment(point: Point) -> Path:
    numpy = installed_version("numpy")

    def fill(folder: Path) -> None:
        say(f"Installing {point} in an environment of its own. A CUDA build takes several GB.")
        venv.create(folder, symlinks=True)
        cache_dir("wheels").mkdir(exist_ok=True)
        index.pip(
            *(f"--python={folder / 'bin/python'}", "install", "--only-binary=:all:", "--no-user"),
            f"--find-links={cache_dir('wheels')}",
            *(f"{LINES[point.line].package}=={point.release}", f"numpy=={numpy}", "setuptools"),
        )

    name = f"{point}-numpy-{numpy}-{sys.implementation.cache_tag}"
    return _once(cache_dir("environments", name), fill)


def _once(folder: Path, fill: Callable[[Path], None]) -> Path:
    """What an interrupted install left is cleared, since only a finished one has the marker."""
    with locked(cache_dir("locks", folder.name)):
        if not (folder / _COMPLETE).exists():
            shutil.rmtree(folder, ignore_errors=True)
            fill(folder)
            (folder / _COMPLETE).touch()
    return folder
