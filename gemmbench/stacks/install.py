"""Installing points, wheels and requirements into the cache, never into the user's environment."""

import hashlib
import json
import sys
import tempfile
import venv
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from gemmbench.model.point import Point
from gemmbench.stacks import index, lines
from gemmbench.stacks.cache import cache_dir, made_once
from gemmbench.stacks.download_size import download_size
from gemmbench.stacks.stack import Stack, installed_point, installed_version
from gemmbench.support.errors import Unavailable, UsageError
from gemmbench.support.processes import run_tethered
from gemmbench.support.progress import say

_ALONE = ("--no-deps", "--no-compile", "--no-user")


def stack_with(points: Iterable[Point], python: Path | None = None) -> Stack:
    """In front of this environment, or of another Python's. Raises Unavailable."""
    points = tuple(dict.fromkeys(points))
    if len({point.line for point in points}) < len(points):
        raise UsageError(
            f"A stack holds one release of each library: {', '.join(map(str, points))}"
        )
    absent = [point for point in points if python or point != installed_point(point.line)]
    environment, overlays = None, {}
    for point in (point for point in absent if lines.get(point.line).own_environment):
        with index.fetching(point):
            environment = environment_of(point)
    # Another torch brings its own Triton, which would hide the installed one.
    for point in points if environment else absent:
        if not lines.get(point.line).own_environment:
            with index.fetching(point):
                overlays[point.line] = overlay_of(point, python)
    return Stack(points, overlays, environment, other_python=python)


def overlay_of(source: Point | Path, python: Path | None = None) -> Path:
    """Of a release or a wheel file."""
    tag = _cache_tag(python)

    def fill(folder: Path) -> None:
        if isinstance(source, Path):
            wanted = ["--no-index", str(source)]
        elif tag == sys.implementation.cache_tag:
            wanted = ["--no-index", str(index.wheel_of(source))]
        else:
            wanted = [*_from_index(), f"{lines.get(source.line).package}=={source.release}"]
        index.pip(*_in(python), "install", *_ALONE, f"--target={folder}", *wanted)

    return made_once(cache_dir("overlays", f"{_name(source)}-{tag}"), fill)


def environment_of(source: Point | Path) -> Path:
    numpy = installed_version("numpy")

    def fill(folder: Path) -> None:
        if isinstance(source, Path):
            wanted, size = str(source), "its dependencies: several GB for a CUDA build"
        else:
            wanted, size = (
                f"{lines.get(source.line).package}=={source.release}",
                download_size(source),
            )
        say(f"Installing {source} in an environment of its own. The download is {size}.")
        venv.create(folder, symlinks=True)
        index.pip(
            *(*_in(folder / "bin/python"), "install", "--no-user", "--no-compile", *_from_index()),
            *(wanted, f"numpy=={numpy}", "setuptools"),
        )

    name = f"{_name(source)}-numpy-{numpy}-{sys.implementation.cache_tag}"
    return made_once(cache_dir("environments", name), fill)


def with_requirements(stack: Stack, requirements: Sequence[str]) -> Stack:
    """Adds requirements, or files of them, and what they need that the stack lacks."""
    if not requirements:
        return stack
    words, contents = [], []
    for text in requirements:
        if text.endswith((".txt", ".in")) and Path(text).is_file():
            words += ["--requirement", text]
            contents.append(Path(text).read_bytes())
        elif text.endswith(".whl") and Path(text).is_file():
            words.append(str(Path(text).resolve()))
            contents.append(Path(text).read_bytes())
        else:
            words.append(_requirement(text))

    def fill(folder: Path) -> None:
        say(f"Installing {', '.join(requirements)}")
        python = Path(stack.python)
        missing = _missing(python, words)
        # The libraries under test stay as the side names them, whatever a requirement asks for.
        wanted = [source for name, source in missing.items() if name not in _UNDER_TEST]
        folder.mkdir(parents=True)
        if wanted:
            index.pip(*_in(python), "install", *_ALONE, f"--target={folder}", *wanted)

    key = hashlib.sha256(repr((words, contents, stack.python)).encode()).hexdigest()[:16]
    folder = made_once(cache_dir("overlays", f"requirements-{key}"), fill)
    return replace(stack, overlays=stack.overlays | {"requirements": folder})


_UNDER_TEST = {line.package for line in lines.every()}


def _requirement(text: str) -> str:
    if text.endswith((".txt", ".whl")) and "://" not in text:
        raise UsageError(f"There is no file {text}.")
    try:
        name = Requirement(text).name
    except InvalidRequirement:
        raise UsageError(f"{text!r} is neither a requirement nor a file of them.") from None
    if name.lower() in _UNDER_TEST:
        raise UsageError(f"{name} is under test. Name its release in the side itself, with no +.")
    return text


def _missing(python: Path, words: list[str]) -> dict[str, str]:
    """Each package that pip would add, with the URL that it would come from."""
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.json")
        index.pip(*_in(python), "install", "--dry-run", f"--report={report}", *words)
        rows = json.loads(report.read_text(encoding="utf-8"))["install"]
    sources = {}
    for row in rows:
        origin = row["download_info"]
        vcs = origin.get("vcs_info")
        url = f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}" if vcs else origin["url"]
        sources[row["metadata"]["name"].lower().replace("_", "-")] = url
    return sources


def _in(python: Path | None) -> list[str]:
    return [f"--python={python}"] if python else []


def _from_index() -> list[str]:
    cache_dir("wheels").mkdir(parents=True, exist_ok=True)
    return ["--only-binary=:all:", f"--find-links={cache_dir('wheels')}"]


def _name(source: Point | Path) -> str:
    """A wheel that is built again keeps its name, so its content goes with it."""
    if isinstance(source, Point):
        return str(source)
    digest = hashlib.sha256()
    with source.open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return f"{source.name.split('-')[0]}-wheel-{digest.hexdigest()[:16]}"


def _cache_tag(python: Path | None) -> str:
    if python is None:
        return str(sys.implementation.cache_tag)
    done = run_tethered([str(python), "-Ic", "import sys; print(sys.implementation.cache_tag)"], 60)
    if done.returncode:
        raise Unavailable(f"{python} does not run: {done.stdout.strip()[-200:]}")
    return done.stdout.split()[-1]
