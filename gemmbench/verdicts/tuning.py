"""Which of the tiles that `gemmbench tune` timed deserve a place in the table."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from gemmbench.backends.rule import Entry
from gemmbench.model.measurement import Measurement, Tile
from gemmbench.verdicts.rule_fit import Fitted, Timed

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


class RuleSearch(NamedTuple):
    """The trials for one kernel's rule."""

    kernel: str
    arch: str  # such as "sm90"
    current: TileTrial  # whatever the table picks now, on each problem
    timed: list[Timed]
    best: Fitted | None

    @property
    def speed(self) -> float:
        """Of the best rule, on the problems that it was fitted to."""
        return statistics.geometric_mean(self.best.speeds) if self.best else 0.0

    @property
    def winner(self) -> list[Entry] | None:
        """None where what the table has stays."""
        wins = self.speed > _WORTH_A_NEW_CURVE * self.current.speed
        return self.best.entries if self.best and wins else None

    @property
    def trials(self) -> list[TileTrial]:
        """Each candidate on the problems that suit it, at its best split unless one failed."""
        by_tile: dict[str, dict[str, list[Timed]]] = {}
        for one in self.timed:
            own = by_tile.setdefault(str(one.tiling.tile), {})
            own.setdefault(one.measurement.problem, []).append(one)
        trials = []
        for own in by_tile.values():
            best = [max(each, key=lambda t: t.speed or math.inf) for each in own.values()]
            trials.append(TileTrial(best[0].tiling.tile, [one.measurement for one in best]))
        return trials


Search = TileSearch | RuleSearch


def any_timed(searches: Sequence[Search]) -> bool:
    return any(trial.speed for search in searches for trial in search.trials)
