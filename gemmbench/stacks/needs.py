"""What a package's release needs and the stack lacks. torch itself is never among it."""

import functools
import json
import sys
import tempfile
from collections.abc import Collection, Iterable, Sequence
from importlib.metadata import Distribution
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement

from gemmbench.stacks.cache import cache_dir
from gemmbench.stacks.distributions import canonical, distribution, files_of, versions_in
from gemmbench.stacks.pip import pip
from gemmbench.stacks.versions import satisfies
from gemmbench.support.errors import Unavailable
from gemmbench.support.processes import run_tethered

ALONE = ("--no-deps", "--no-compile", "--no-user")


@functools.cache
def cache_tag(python: Path | None) -> str:
    if python is None:
        return str(sys.implementation.cache_tag)
    done = run_tethered([str(python), "-Ic", "import sys; print(sys.implementation.cache_tag)"], 60)
    if done.returncode:
        raise Unavailable(f"{python} does not run: {done.stdout.strip()[-200:]}")
    return done.stdout.split()[-1]


@functools.cache
def import_path(python: Path | None) -> list[str]:
    """Of this Python, or of another as its workers start it."""
    if python is None:
        return [entry for entry in sys.path if entry]
    code = "import json, sys; print(json.dumps(sys.path))"
    done = run_tethered([str(python), "-Ec", code], 60)
    if done.returncode:
        raise Unavailable(f"{python} does not run: {done.stdout.strip()[-200:]}")
    return [entry for entry in json.loads(done.stdout.splitlines()[-1]) if entry]


def requirements_of(package: Distribution) -> list[Requirement]:
    """Those that hold here, with no extras."""
    try:
        listed = list(map(Requirement, package.requires or ()))
    except InvalidRequirement as error:
        raise Unavailable(f"its requirements cannot be read: {error}".splitlines()[0]) from None
    return [one for one in listed if one.marker is None or one.marker.evaluate({"extra": ""})]


def unmet(requirements: Iterable[Requirement], paths: Sequence[str]) -> list[Requirement]:
    """Whether an extra is met is left to pip."""

    def is_met(requirement: Requirement) -> bool:
        found = distribution(requirement.name, paths)
        fits = found is not None and satisfies(found.version, str(requirement.specifier))
        return fits and not requirement.extras

    return [requirement for requirement in requirements if not is_met(requirement)]


def belonging_to_torch(paths: Sequence[str]) -> set[str]:
    """torch, and the CUDA libraries that it would load from an overlay in place of its own."""
    nvidia = (distribution(n, paths) for n in versions_in(*paths) if n.startswith("nvidia-"))
    return {"torch"} | {
        canonical(package.name)
        for package in filter(None, nvidia)
        if any(Path(name).match("nvidia/*/lib/*.so*") for name in files_of(package))
    }


def missing(wanted: list[Requirement], python: Path | None, held: Collection[str]) -> list[str]:
    """The releases that pip would add, as pins, less the packages that are `held`."""
    torch = distribution("torch", import_path(python))
    with tempfile.TemporaryDirectory() as scratch:
        # Without this, pip would fetch gigabytes of another torch only to read what it needs.
        (pins := Path(scratch, "pins")).write_text(f"torch=={torch.version}" if torch else "")
        words = [f"--constraint={pins}", *from_index(), *map(str, wanted)]
        try:  # the cache first, which needs no network and keeps a line on the same releases
            rows = would_install(python, ["--no-index", *words])
        except Unavailable:
            rows = would_install(python, words)
    added = {canonical(row["metadata"]["name"]): row["metadata"] for row in rows}
    asked = [*wanted, *(Requirement(r) for m in added.values() for r in m.get("requires_dist", ()))]
    # pip also mends what torch alone asks for, such as its pin of a Triton that the user replaced.
    only_torchs = _names(requirements_of(torch) if torch else ()) - _names(asked)
    kept = sorted(added.keys() - {*held, *only_torchs})
    return [f"{name}=={added[name]['version']}" for name in kept]


def would_install(python: Path | None, words: list[str]) -> list[dict[str, Any]]:
    """The rows of pip's installation report."""
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.json")
        pip(*for_python(python), "install", "--dry-run", f"--report={report}", *words)
        return list(json.loads(report.read_text(encoding="utf-8"))["install"])


def for_python(python: Path | None) -> list[str]:
    return [f"--python={python}"] if python else []


def from_index() -> list[str]:
    cache_dir("wheels").mkdir(parents=True, exist_ok=True)
    return ["--only-binary=:all:", f"--find-links={cache_dir('wheels')}"]


def _names(requirements: Iterable[Requirement]) -> set[str]:
    return {canonical(requirement.name) for requirement in requirements}
