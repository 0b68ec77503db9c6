"""How much a release and its pinned dependencies weigh, asked before any is fetched."""

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from gemmbench.stacks.listing import File, listing_of, requirements_of


def download_size(requirement: str) -> str:
    """In words, as far as the index will say. What is not pinned is small, and left out."""
    waiting = [Requirement(requirement)]
    package, sizes = waiting[0].name, dict[str, int]()
    while waiting:
        wanted = waiting.pop()
        name = canonicalize_name(wanted.name)
        if name in sizes:
            continue
        wheel = wheel_for(wanted)
        if wheel and wheel.size:
            sizes[name] = wheel.size
        needed = requirements_of(wheel) if wheel and (name == package or wanted.extras) else []
        if name not in sizes or needed is None:
            known = f"{sizes[package] / 1e6:,.0f} MB, and " if package in sizes else ""
            return f"{known}several GB of libraries for a CUDA build"
        waiting += _pinned(needed, wanted.extras)
    return f"up to {sum(sizes.values()) / 1e9:.1f} GB"


def wheel_for(wanted: Requirement) -> File | None:
    """The one that pip would take: the highest version, by its local part too."""
    wheels = (file for file in listing_of(wanted.name).files if file.name.endswith(".whl"))
    fitting = (file for file in wheels if Version(file.version) in wanted.specifier)
    return max(fitting, key=lambda file: (file.yanked is None, Version(file.version)), default=None)


def _pinned(requirements: list[Requirement], extras: set[str]) -> list[Requirement]:
    return [
        needed
        for needed in requirements
        if any(part.operator in ("==", "~=") for part in needed.specifier)
        and any(
            needed.marker is None or needed.marker.evaluate({"extra": extra})
            for extra in ("", *extras)
        )
    ]
