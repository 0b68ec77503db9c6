"""What the page says that is not in the measurements."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gemmbench.model.point import Point
from gemmbench.verdicts.alarms import Alarm


@dataclass(frozen=True)
class Remarks:
    alarms: Sequence[Alarm] = ()  # all that `nightly` has reported, and all that is accepted
    yanked: Mapping[Point, str] = field(default_factory=dict)  # the reason, which may be empty
    results: Path | None = None  # the folder that holds each machine's listings of machine code
