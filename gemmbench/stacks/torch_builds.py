"""Which build of a torch release is taken, and whether this GPU and its driver can run it.

One release is built for several versions of CUDA. PyTorch's own indexes tell them apart by a tag,
as in 2.11.0+cu126. The default index has one build of each, with no tag.
"""

import re
import sys
from collections.abc import Iterable
from importlib.metadata import Distribution
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from gemmbench.model.point import Point
from gemmbench.stacks import index, machine, needs
from gemmbench.stacks.cache import cache_dir, finished_in
from gemmbench.stacks.distributions import distribution
from gemmbench.stacks.listing import File, listing_of, requirements_of, wheels_in
from gemmbench.stacks.versions import installed_version, release_point
from gemmbench.support.errors import Unavailable

Cuda = tuple[int, int]
_RUNTIME = re.compile(r"cuda-toolkit|nvidia-cuda-runtime(-cu\d+)?")
_BLACKWELL, _FIRST_FOR_BLACKWELL = 100, (12, 8)
_TURING, _FIRST_WITHOUT_VOLTA = 75, (13, 0)
# The builds that PyTorch has kept up longest for each major version of CUDA.
_USUAL = ((13, 0), (12, 6), (12, 8), (11, 8))


class TorchBuild(NamedTuple):
    version: str  # with any tag
    source: File | Distribution  # a wheel, or where it is installed

    @classmethod
    def of_wheel(cls, path: Path) -> "TorchBuild":
        version = str(parse_wheel_filename(path.name)[1])
        return cls(version, File(path.name, version, path.absolute().as_uri()))

    @property
    def tag(self) -> str:
        return self.version.partition("+")[2]

    @property
    def cuda(self) -> Cuda | None:
        """By its tag, or by the runtime that it pins. Nothing large is fetched to learn it."""
        if self.tag:
            return cuda_of(self.tag)
        return _pinned_runtime(self.requirements or ())

    @property
    def requirements(self) -> list[Requirement] | None:
        if isinstance(self.source, File):
            return requirements_of(self.source)
        return needs.requirements_of(self.source)


def cuda_of(tag: str) -> Cuda | None:
    match = re.match(r"cu(\d\d)(\d)", tag)
    return (int(match[1]), int(match[2])) if match else None


def tag_of(cuda: Cuda) -> str:
    return "cu{}{}".format(*cuda)


def installed_tag() -> str:
    return (installed_version("torch") or "").partition("+")[2]


def build_of(point: Point) -> TorchBuild | None:
    """Of those on offer: one that can run here, like the installed torch, for the newest CUDA.

    The cache speaks only for a release that no index offers, so another index gives another build.
    """
    cached = [TorchBuild(it.version, it) for it in environments(point).values()]
    cached += _wheels_of(point, wheels_in(cache_dir("wheels"), "torch"))
    offered = _wheels_of(point, listing_of("torch").files)
    at_hand = {build.version: build for build in reversed(cached)}
    builds = [at_hand.get(build.version, build) for build in offered] or cached
    if len({build.version for build in builds}) < 2:
        return next(iter(builds), None)

    def merit(build: TorchBuild) -> tuple[object, ...]:
        cuda = build.cuda
        fits = not _why_not(build.tag, cuda)
        return fits, build.tag == installed_tag(), bool(build.tag), cuda or (0, 0)

    return max(builds, key=merit)


def suffix() -> str:
    """Ends the name of an environment in the cache."""
    return f"-numpy-{installed_version('numpy')}-{sys.implementation.cache_tag}"


def environments(point: Point) -> dict[Path, Distribution]:
    """Each that this Python has made for the release, with its torch."""
    found = {}
    for folder in finished_in("environments", f"{point}*{suffix()}"):
        torch = distribution("torch", list(map(str, folder.glob("lib/*/site-packages"))))
        if torch and release_point("torch", torch.version) == point:
            found[folder] = torch
    return found


def require_fit(build: TorchBuild) -> None:
    """Asked before its libraries are fetched, which are most of its gigabytes."""
    if machine.find_gpu() is None:
        return
    if not build.tag and build.requirements is None:  # the index shows them only in the wheel
        index.download_into_cache("--no-deps", f"torch==={build.version}")
        wheels = wheels_in(cache_dir("wheels"), "torch")
        build = next(
            (TorchBuild(w.version, w) for w in wheels if w.version == build.version), build
        )
    if not (reason := _why_not(build.tag, build.cuda)):
        return
    known = filter(None, (cuda_of(installed_tag()), *_USUAL))
    tag = next((tag_of(cuda) for cuda in known if not _why_not("", cuda)), None)
    remedy = (
        f"Set PIP_EXTRA_INDEX_URL to PyTorch's index of {tag} builds, which ends in /whl/{tag}"
        if tag
        else "Update the driver"
    )
    raise Unavailable(f"torch {build.version} is built for {reason}. {remedy}.")


def _why_not(tag: str, cuda: Cuda | None) -> str:
    """What it is built for, and why that will not do on this host's GPU."""
    if (gpu := machine.find_gpu()) is None:
        return ""
    if cuda is None:
        return "the CPU alone" if tag.startswith("cpu") else ""
    built, newest = "CUDA {}.{}".format(*cuda), machine.newest_cuda()
    if newest and cuda[0] > newest[0]:  # within a major version, an older driver will do
        return f"{built}, and driver {gpu.driver} runs only up to CUDA {newest[0]}"
    too_old = gpu.arch >= _BLACKWELL and cuda < _FIRST_FOR_BLACKWELL
    too_new = gpu.arch < _TURING and cuda >= _FIRST_WITHOUT_VOLTA
    return f"{built}, which has no code for sm{gpu.arch}" if too_old or too_new else ""


def _wheels_of(point: Point, files: Iterable[File]) -> list[TorchBuild]:
    """Less the yanked ones, unless all are."""
    wheels = [
        file
        for file in files
        if file.name.endswith(".whl") and release_point("torch", file.version) == point
    ]
    standing = [file for file in wheels if file.yanked is None]
    return [TorchBuild(file.version, file) for file in standing or wheels]


def _pinned_runtime(requirements: Iterable[Requirement]) -> Cuda | None:
    pins = (
        Version(pin.version.removesuffix(".*"))
        for needed in requirements
        if _RUNTIME.fullmatch(canonicalize_name(needed.name))
        and (needed.marker is None or needed.marker.evaluate({"extra": ""}))
        for pin in needed.specifier
        if pin.operator in ("==", "~=", ">=")
    )
    return next(((version.major, version.minor) for version in pins), None)
