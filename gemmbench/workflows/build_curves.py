"""Giving another build of a torch release, or a host's own assembler, a curve of its own.

Curves were stored before either was told apart, so the usual curve names neither. It goes on for
as long as what is stored on it does not gainsay this host.
"""

import os
from pathlib import Path

from gemmbench.model.history import Place
from gemmbench.model.point import Point
from gemmbench.stacks import lines, torch_builds
from gemmbench.stacks.distributions import distribution
from gemmbench.stacks.inherited import ASSEMBLERS
from gemmbench.stacks.lines.ptxas import version_of
from gemmbench.stacks.stack import installed_point
from gemmbench.stacks.torch_builds import TorchBuild, cuda_of, installed_tag, tag_of
from gemmbench.stacks.versions import release_point
from gemmbench.workflows.blas_curves import stacks_on


def torch_part(results: Path, usual: Place) -> dict[str, str]:
    """The default index's builds share the usual curve, as they move from one CUDA to the next."""
    point = usual.point
    if point.line != "torch" or (build := _build_at(point)) is None:
        return {}
    stored = [str(stack.get("torch", "")) for stack in stacks_on(results, usual)]
    tagged = cuda_of(build.tag)
    # A build with no tag is the same as a tagged one for its CUDA, and so follows the user's own.
    if not build.tag and (own := cuda_of(installed_tag())) and build.cuda == own:
        tagged = own
    if tagged:
        goes_on = {_cuda_in(version) for version in stored} == {tagged}
        return {} if goes_on else {"build": tag_of(tagged)}
    here = {_cuda_in(version) for version in stored if release_point("torch", version) == point}
    if here - {None} and (cuda := build.cuda) and cuda not in here:
        return {"build": tag_of(cuda)}
    return {}


def assembler_part(results: Path, usual: Place, library: str | None) -> dict[str, str]:
    """For the lines that leave the installed Triton with the ptxas that a variable names."""
    if library and "triton" in lines.get(library).affects:
        return {}
    given = {version_of(Path(path)) for name in ASSEMBLERS if (path := os.environ.get(name))}
    if not (versions := sorted(filter(None, given))):
        return {}
    stacks = stacks_on(results, usual)
    recorded = {stack["ptxas"] for stack in stacks if "ptxas" in stack}
    goes_on = not recorded.isdisjoint(versions) if recorded else bool(stacks)
    return {} if goes_on else {"ptxas": " and ".join(versions)}


def _build_at(point: Point) -> TorchBuild | None:
    if point == installed_point("torch") and (torch := distribution("torch")):
        return TorchBuild(torch.version, torch)
    return torch_builds.build_of(point)


def _cuda_in(version: str) -> torch_builds.Cuda | None:
    """A worker records torch's own version, which has a tag even if its wheel had none."""
    return cuda_of(version.partition("+")[2])
