"""What a comparison learns of a case on one side, beyond what history stores."""

from dataclasses import dataclass, field

from gemmbench.measure.record import Measurement


@dataclass
class Observed(Measurement):
    by_probe: bool = False  # it is wrong on a probe, and not on the case itself
    digest: str = ""  # of the output's bits
    used: list[str] | None = None  # libraries and import folders, if it got far enough to tell
    tuned: dict[str, str] = field(default_factory=dict)
