"""Picking a tile, and a split of K, from the shape and the GPU: the least estimated time wins."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from gemmbench.model.measurement import Tile

STREAM_K = 0  # as a count of splits. A tile that has it as its `splits` can stream K
_MOST_SPLITS, _FEWEST_STEPS = 16, 4  # a split with fewer steps along K never fills its pipeline
_STREAMED_STEPS = 8  # the fewest that CUTLASS gives a block of stream-K
_FEW_WAVES, _MANY_WAVES = 1.5, 8  # beyond which splitting, and then streaming, gains nothing
_WIDE_ROWS, _MOST_NARROW_WAVES = 128, 4
_NARROWEST_ROWS, _MOST_PADDING = 64, 4
_OVERLAP = 4  # the norm that joins arithmetic and memory, which mostly hide each other


class Costs(NamedTuple):
    """Seconds for each part of a tile's work. `gemmbench tune` fits them."""

    launch: Any
    longest_steps: Any  # along K, of the multiprocessor that has most
    mean_steps: Any
    padded_steps: Any  # the share of those that reads past the end of A
    streamed_steps: Any  # whose blocks are out of step, and so share less in L2
    waves: Any
    elements: Any
    split: Any
    stream: Any
    peers: Any  # that add to a tile after the first
    partial_sums: Any

    def seconds(self, work: "Costs") -> Any:
        """Of floats, or of arrays with one entry for each problem."""
        launch, *arithmetic, memory, split, stream, peers, partial_sums = (
            cost * count for cost, count in zip(self, work, strict=True)
        )
        busy = (sum(arithmetic) ** _OVERLAP + memory**_OVERLAP) ** (1 / _OVERLAP)
        return launch + busy + split + stream + peers + partial_sums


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
        along_m, along_n = (self.n, self.m) if self.tile.get("swap") else (self.m, self.n)
        return math.ceil(along_m / self._span("m")), math.ceil(along_n / self._span("n"))

    @property
    def waves(self) -> float:
        """With no split: how many times the tiles fill the GPU."""
        cluster = self.tile.get("cluster_m", 1) * self.tile.get("cluster_n", 1)
        slots = self.multiprocessors * self.tile.get("resident", 1)
        return math.prod(self.counts) * cluster / slots

    @property
    def is_sensible(self) -> bool:
        """Not mostly padding, and not a narrow tile that reads B again and again."""
        rows = self._size(self._row_axis)
        padded = rows > max(_NARROWEST_ROWS, _MOST_PADDING * self.m)
        rereads = rows < min(_WIDE_ROWS, self.m) and self.waves > _MOST_NARROW_WAVES
        return not (padded or rereads)

    @property
    def splits(self) -> list[int]:
        """Those worth a try: none, a few up to what fills the GPU, and what evens out the waves."""
        if not self.tile.get("split_k"):
            return [1]
        waves, most = self.waves, min(self._steps // _FEWEST_STEPS, _MOST_SPLITS)
        filling = min(int(1 / waves), most)
        counts = {1} | {count for count in (2, filling // 2, filling) if 1 < count <= filling}
        if self.tile.get("splits") == STREAM_K:
            worth_it = 1 / 4 < waves < _MANY_WAVES and self._steps >= 2 * _STREAMED_STEPS
            counts |= {STREAM_K} if worth_it else set()
        elif 1 / 2 < waves < _FEW_WAVES and most > 4:
            counts.add(min((2, 3, 4), key=lambda count: math.ceil(waves * count) / count))
        return sorted(counts)

    def work(self, splits: int) -> Costs:
        """How many of each thing that `Costs` puts a price on."""
        m, n, filled, streams = self.m, self.n, self.waves, splits == STREAM_K
        mean, waves = filled * self._steps, math.ceil(filled * max(splits, 1))
        longest = max(mean, _STREAMED_STEPS) if streams else waves * math.ceil(self._steps / splits)
        span = self._span(self._row_axis)
        return Costs(
            launch=1,
            longest_steps=longest,
            mean_steps=mean,
            padded_steps=mean * (-m % span) / (m + -m % span),
            streamed_steps=streams * min(mean, 2 * self._steps),  # only the last waves are streamed
            waves=waves,
            elements=(m + n) * self.k + m * n,
            split=splits > 1,
            stream=streams,
            peers=self._steps / longest if streams else splits - 1,
            partial_sums=(splits > 1) * splits * m * n,
        )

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
    def _row_axis(self) -> str:
        return "n" if self.tile.get("swap") else "m"

    @property
    def _steps(self) -> int:
        return math.ceil(self.k / self._size("k"))

    def _span(self, axis: str) -> int:
        return self._size(axis) * self.tile.get(f"cluster_{axis}", 1)

    def _size(self, axis: str) -> int:
        return self.tile.get(f"tile_{axis}") or self.tile[f"block_{axis}"]


def sensible(tilings: Sequence[Tiling]) -> list[Tiling]:
    """All of them, if none is."""
    return [tiling for tiling in tilings if tiling.is_sensible] or list(tilings)


def choose(rule: Sequence[Entry], m: int, n: int, k: int, multiprocessors: int) -> Tile:
    tilings = [Tiling(entry.tile, m, n, k, multiprocessors) for entry in rule]
    kept = sensible(tilings)
    options = [
        (entry.costs.seconds(tiling.work(splits)), at, splits)
        for at, (entry, tiling) in enumerate(zip(rule, tilings, strict=True))
        if tiling in kept
        for splits in tiling.splits
    ]
    _, at, splits = min(options)
    return tilings[at].settled(splits)
