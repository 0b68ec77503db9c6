"""Reading and comparing versions.

Workers import this module and may have no `packaging`, so the functions that need it import it.
"""

import importlib.metadata

from gemmbench.model.point import Point

_LARGEST_PART = 10**9  # a point's name is part of file names


def installed_version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def release_point(line: str, version: str) -> Point | None:
    """None for a pre-release. 3.7, 3.7.0, 3.7.0.0 and 3.7.0+cpu are one release."""
    from packaging.version import Version

    try:
        parsed = Version(version)
    except ValueError:
        return None
    parts = [*parsed.release, 0, 0]
    post = -1 if parsed.post is None else parsed.post
    if parsed.is_prerelease or parsed.epoch or max(*parts, post) >= _LARGEST_PART:
        return None
    while len(parts) > 3 and parts[-1] == 0:
        parts.pop()
    return Point(line, tuple(parts), post=post)


def is_older(version: str, oldest: str) -> bool:
    """A build from source, such as 2.4.0a0+git1a2b, counts as the release that it leads to.

    A version that cannot be read is given the benefit of the doubt.
    """
    from packaging.version import InvalidVersion, Version

    try:
        return Version(Version(version).base_version) < Version(oldest)
    except InvalidVersion:
        return False


def satisfies(version: str, specifier: str) -> bool:
    """Whether it meets a pin such as ==3.6.0. What cannot be read is taken to."""
    from packaging.specifiers import SpecifierSet
    from packaging.version import Version

    try:
        return SpecifierSet(specifier).contains(Version(version), prereleases=True)
    except ValueError:
        return True
