"""What `gemmbench doctor` finds on a machine."""

from typing import NamedTuple


class Part(NamedTuple):
    name: str
    found: str | None  # its version or path, or None if it is missing
    remedy: str = ""


class Readiness(NamedTuple):
    parts: list[Part]
    missing: dict[str, list[str]]  # for each kind of work, the names of the parts that it lacks
    can_measure: bool  # anything at all
    skipped_arch: int | None  # that of the built-in kernels which this GPU cannot run
    variables: dict[str, str]  # those set here that change precision, each with its effect
