"""Picking a tile, and a split of K, from the shape and the GPU: the least estimated time wins."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from gemmbench.model.measurement import Tile

_MOST_SPLITS, _FEWEST_STEPS = 16, 4  # a split with fewer steps along K never fills its pipeline
_WIDE_ROWS, _MOST_NARROW_WAVES = 128, 4
_NARROWEST_ROWS, _MOST_PADDING = 16, 4
_OVERLAP = 4  # the norm that joins arithmetic and memory, which mostly hide each other


class Costs(NamedTuple):
    """Seconds for each part of a tile's `Work`. `gemmbench tune` fits them."""

    launch: Any
    wave_steps: Any
    steps: Any
    waves: Any
    elements: Any
    split: Any
    partial_sums: Any

    def seconds(self, work: "Costs") -> Any:
        """Of floats, or of arrays with one entry for each problem."""
        launch, *arithmetic, memory, split, partial_sums = (
            cost * count for cost, count in zip(self, work, strict=True)
        )
        busy = (sum(arithmetic) ** _OVERLAP + memory**_OVERLAP) ** (1 / _OVERLAP)
        return launch + busy + split + partial_sums


class Entry(NamedTuple):
    tile: Tile
    costs: Costs


class Tiling(NamedTuple):
    """How one tile covers one problem."""

    tile: Tile
    m: int
    n: int
    k: int
    multiprocessors: int

    @property
    def counts(self) -> tuple[int, int]:
        """Of clusters, along the tile's own M and N. A swapped tile computes the transpose."""
        sizes = (self.n, self.m) if self.tile.get("swap") else (self.m, self.n)
        along_m, along_n = (
            -(-size // (self._size(axis) * self.tile.get(f"cluster_{axis}", 1)))
            for axis, size in zip("mn", sizes, strict=True)
        )
        return along_m, along_n

    @property
    def waves(self) -> float:
        """With no split: how many times the tiles fill the GPU."""
        cluster = self.tile.get("cluster_m", 1) * self.tile.get("cluster_n", 1)
        slots = self.multiprocessors * self.tile.get("resident", 1)
        return self.counts[0] * self.counts[1] * cluster / slots

    @property
    def is_sensible(self) -> bool:
        """Not mostly padding, and not a narrow tile that reads B again and again."""
        rows = self._size("n" if self.tile.get("swap") else "m")
        padded = rows > max(_NARROWEST_ROWS, _MOST_PADDING * self.m)
        rereads = rows < min(_WIDE_ROWS, self.m) and self.waves > _MOST_NARROW_WAVES
        return not (padded or rereads)

    @property
    def splits(self) -> list[int]:
        """Those worth a try: none, the one that just fills the GPU, and half of that."""
        most = min(int(1 / self.waves), self._steps // _FEWEST_STEPS, _MOST_SPLITS)
        return sorted({1, max(most // 2, 1), max(most, 1)}) if self.tile.get("split_k") else [1]

    def work(self, splits: int) -> Costs:
        """How many of each thing that `Costs` puts a price on."""
        m, n, steps, filled = self.m, self.n, -(-self._steps // splits), self.waves * splits
        waves, is_split = -int(-filled // 1), splits > 1
        elements = (m + n) * self.k + m * n
        partial_sums = is_split * splits * m * n
        return Costs(1, waves * steps, filled * steps, waves, elements, is_split, partial_sums)

    def settled(self, splits: int) -> Tile:
        """With the settings that are arguments, and so cost no build."""
        tile = self.tile | ({"splits": splits} if self.tile.get("split_k") else {})
        if "swizzle" in tile:
            # A swizzle that does not divide the tiles adds idle ones, which take a wave's time.
            along_m, along_n = self.counts
            even = (s for s in (8, 4, 2, 1) if along_m % s == along_n % s == 0)
            tile |= {"swizzle": min(tile["swizzle"], next(even)), "along_m": int(along_m < along_n)}
        return tile

    @property
    def _steps(self) -> int:
        return -(-self.k // self._size("k"))

    def _size(self, axis: str) -> int:
        return self.tile.get(f"tile_{axis}") or self.tile[f"block_{axis}"]


def choose(rule: Sequence[Entry], m: int, n: int, k: int, multiprocessors: int) -> Tile:
    tilings = [(Tiling(entry.tile, m, n, k, multiprocessors), entry.costs) for entry in rule]
    tilings = [pair for pair in tilings if pair[0].is_sensible] or tilings
    options = [(tiling, costs, splits) for tiling, costs in tilings for splits in tiling.splits]
    tiling, _, splits = min(options, key=lambda o: o[1].seconds(o[0].work(o[2])))
    return tiling.settled(splits)
