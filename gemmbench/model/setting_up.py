"""What `gemmbench init`, `list` and `prepare` give."""

from pathlib import Path
from typing import NamedTuple

from gemmbench.model.measurement import Case
from gemmbench.model.point import Point
from gemmbench.model.replay import Coverage


class NewSuite(NamedTuple):
    kernels_file: Path
    written: dict[Path, bool]  # False for a file that was there already, and was kept
    not_ignored: list[str]  # lines that the user's own .gitignore lacks
    in_repository: bool


class ListedCase(NamedTuple):
    case: Case
    why_skipped: str | None


class CaseList(NamedTuple):
    device: str
    cases: list[ListedCase]
    coverage: Coverage


class Preparation(NamedTuple):
    cache: Path
    unavailable: dict[Point, str]  # with the reason
    failed_builds: list[str]
