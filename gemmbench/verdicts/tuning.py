"""Which of the tiles that `gemmbench tune` timed deserve a place in the table."""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

from gemmbench.model.measurement import Measurement, Tile

# A changed tile starts a new curve, which a smaller gain is not worth.
_WORTH_A_NEW_CURVE = 1.01


class TileTrial(NamedTuple):
    tile: Tile
    measurements: list[Measurement]  # one for each problem

    @property
    def speed(self) -> float:
        """Against the control. Zero for a tile that is wrong, or does not build, on any problem."""
        speeds = [1 / m.ratio.value for m in self.measurements if m.status == "pass" and m.ratio]
        return statistics.geometric_mean(speeds) if len(speeds) == len(self.measurements) else 0.0

    @property
    def failure(self) -> str:
        return next((m.reason for m in self.measurements if m.status != "pass"), "")


class TileSearch(NamedTuple):
    """The trials for one row of the table."""

    kernel: str
    row: str  # such as "sm90 large"
    trials: list[TileTrial]  # the table's own tile is first

    @property
    def current(self) -> TileTrial:
        return self.trials[0]

    @property
    def fastest_first(self) -> list[TileTrial]:
        return sorted(self.trials, key=lambda trial: -trial.speed)

    @property
    def winner(self) -> Tile | None:
        """None where the table's own tile stays."""
        best = self.fastest_first[0]
        return best.tile if best.speed > _WORTH_A_NEW_CURVE * self.current.speed else None


def any_timed(searches: Sequence[TileSearch]) -> bool:
    return any(trial.speed for search in searches for trial in search.trials)
