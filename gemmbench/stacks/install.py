"""Installing points, wheels and requirements into the cache, never into the user's environment."""

import hashlib
import sys
import venv
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from gemmbench.model.point import Point
from gemmbench.stacks import index, lines, needs, tags, torch_builds
from gemmbench.stacks.bringing import package_in, with_its_needs
from gemmbench.stacks.cache import cache_dir, finished_in, made_once
from gemmbench.stacks.distributions import canonical
from gemmbench.stacks.download_size import download_size
from gemmbench.stacks.needs import ALONE, cache_tag, for_python, from_index
from gemmbench.stacks.stack import Stack, choose_device, installed_point, installed_version
from gemmbench.stacks.torch_builds import TorchBuild
from gemmbench.stacks.versions import release_point
from gemmbench.support.errors import NoSuchRelease, Unavailable, UsageError
from gemmbench.support.files import locked
from gemmbench.support.progress import say

_SIZE_OF_LIBRARIES = "its dependencies: several GB for a CUDA build"


def stack_with(
    points: Iterable[Point], python: Path | None = None, device: str | None = None
) -> Stack:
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
            environment = environment_of(point, device)
    # Another torch brings its own Triton, which would hide the installed one.
    for point in points if environment else absent:
        if not lines.get(point.line).own_environment:
            overlays[point.line] = _release_alone(point, python)
    base = environment / "bin/python" if environment else python
    named = {package for point in points for package in lines.get(point.line).packages}
    for point in (p for p in points if p.line in overlays and lines.get(p.line).brings_its_needs):
        overlays[point.line] = with_its_needs(point, overlays[point.line], base, named)
    return Stack(points, overlays, environment, other_python=python)


def cached_points(line: str) -> set[Point]:
    """The releases that this Python can use with no network."""
    return {*index.cached_wheels(line), *_with_overlays(line), *tags.cached(line)}


def fetch_for_another_host(point: Point, python: str | None) -> None:
    """Into the cache, even if it is installed here. `python` is that host's, such as 3.12."""
    line = lines.get(point.line)
    if _comes_from_a_tag(point):
        _headers_of_tag(point)
        return
    with index.fetching(point):
        if python or line.own_environment:
            index.download(point, python)
        else:
            index.wheel_of(point)
    if line.brings_its_needs:
        held = needs.belonging_to_torch(needs.import_path(None))
        listed = needs.requirements_of(package_in(overlay_of(point), point))
        if wanted := [str(one) for one in listed if canonical(one.name) not in held]:
            index.download_into_cache(*[f"--python-version={python}"] * bool(python), *wanted)


def _release_alone(point: Point, python: Path | None) -> Path:
    reason = lines.get(point.line).why_not_worth_fetching(point)
    if reason and point not in cached_points(point.line):
        raise Unavailable(reason)
    if _comes_from_a_tag(point):
        return _headers_of_tag(point)
    with index.fetching(point):
        return overlay_of(point, python)


def has_a_wheel(point: Point) -> bool:
    """Installed, in the cache or on the index."""
    cached = {installed_point(point.line), *index.cached_wheels(point.line)}
    return point in cached | _with_overlays(point.line) or index.offers(point)


def _comes_from_a_tag(point: Point) -> bool:
    """A wheel wins, since it has the Python interface too. But a cached tag needs no network."""
    if point in tags.cached(point.line):
        return point not in index.cached_wheels(point.line)
    return bool(tags.source_of(point.line)) and not has_a_wheel(point)


def _headers_of_tag(point: Point) -> Path:
    if point not in tags.cached(point.line):
        try:
            known = set(tags.listed(point.line))
        except Unavailable as reason:
            raise Unavailable(f"{point} has no wheel here, and for its tag {reason}.") from None
        if point not in known:
            index.require_answer(point.line)
            known.update(index.listed_releases(point.line))
            nearest = f" {index.nearest(point, known)}" if known else ""
            raise NoSuchRelease(f"There is no {point}, as a wheel or as a tag.{nearest}")
    return tags.headers_of(point)


def _with_overlays(line: str) -> set[Point]:
    folders = finished_in("overlays", f"{line}-[0-9]*-{cache_tag(None)}")
    versions = (f.name[len(line) + 1 :].removesuffix(f"-{cache_tag(None)}") for f in folders)
    return set(filter(None, (release_point(line, version) for version in versions)))


def overlay_of(source: Point | Path, python: Path | None = None) -> Path:
    """Of a release or a wheel file."""
    tag = cache_tag(python)

    def fill(folder: Path) -> None:
        if isinstance(source, Path):
            wanted = ["--no-index", str(source)]
        elif tag == sys.implementation.cache_tag:
            wanted = ["--no-index", str(index.wheel_of(source))]
        else:
            wanted = [*from_index(), lines.get(source.line).requirement(source)]
        index.pip(*for_python(python), "install", *ALONE, f"--target={folder}", *wanted)
        # NVIDIA's older wheels each have this file, which would hide all the others.
        (folder / "nvidia/__init__.py").unlink(missing_ok=True)

    return made_once(cache_dir("overlays", f"{_name(source)}-{tag}"), fill)


def environment_of(source: Point | Path, device: str | None = None) -> Path:
    """Of a torch release or wheel. Unless it is for the CPU, it must fit the GPU and its driver."""
    numpy, made = installed_version("numpy"), None
    if isinstance(source, Path):
        build, wanted, name = TorchBuild.of_wheel(source), str(source), _name(source)
    elif found := torch_builds.build_of(source):
        build, wanted, name = (
            found,
            f"torch==={found.version}",
            f"{source}+{found.tag or 'default'}",
        )
        # Earlier releases of gemmbench left the build out of the name.
        there = torch_builds.environments(source)
        made = next((path for path in there if there[path].version == build.version), None)
    else:
        raise Unavailable(f"the package index has no wheel of {source} for this Python")
    if choose_device(device) == "cuda":
        torch_builds.require_fit(build)

    def install(folder: Path) -> None:
        index.pip(
            *(*for_python(folder / "bin/python"), "install", "--no-user", "--no-compile"),
            *(*from_index(), wanted, f"numpy=={numpy}", "setuptools"),
        )

    def fill(folder: Path) -> None:
        size = download_size(wanted) if isinstance(source, Point) else _SIZE_OF_LIBRARIES
        say(f"Installing torch {build.version} in its own environment. The download is {size}.")
        venv.create(folder, symlinks=True)
        install(folder)

    folder = made_once(
        cache_dir("environments", made.name if made else name + torch_builds.suffix()), fill
    )
    # In one made by an earlier release, pip took what lay on PYTHONPATH for installed.
    with locked(cache_dir("locks", folder.name)):
        if not any(folder.glob("lib/*/site-packages/numpy")):
            install(folder)
    return folder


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
            index.pip(*for_python(python), "install", *ALONE, f"--target={folder}", *wanted)

    key = hashlib.sha256(repr((words, contents, stack.python)).encode()).hexdigest()[:16]
    folder = made_once(cache_dir("overlays", f"requirements-{key}"), fill)
    return replace(stack, overlays=stack.overlays | {"requirements": folder})


_UNDER_TEST = {line.package for line in lines.every() if line.in_curves_on}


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
    sources = {}
    for row in needs.would_install(python, words):
        origin = row["download_info"]
        vcs = origin.get("vcs_info")
        url = f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}" if vcs else origin["url"]
        sources[row["metadata"]["name"].lower().replace("_", "-")] = url
    return sources


def _name(source: Point | Path) -> str:
    """A wheel that is built again keeps its name, so its content goes with it."""
    if isinstance(source, Point):
        return str(source)
    digest = hashlib.sha256()
    with source.open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return f"{source.name.split('-')[0]}-wheel-{digest.hexdigest()[:16]}"
