"""Cutting a long, noisy series of numbers into stretches that each hold one level."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_Values = NDArray[np.float64]

# A busy host spoils one point in a few hundred, so two in a row do happen, and three hardly ever.
_FEWEST_POINTS = 3
# These are in units of the series' own variance.
_COST_OF_A_CUT = 25
_COST_OF_AN_OUTLIER = 16
_COST_OF_A_FAST_OUTLIER = 24  # rarer, since an interruption only ever adds time
_COST_OF_A_PLAUSIBLE_SHIFT = 17
_TIE_BREAK = 1e-3  # an outlier above both levels goes with the nearer
_FURTHEST_SHIFT = 3
# Enough points to average the noise away, and near enough to the cut that a creep is not in it.
_NEIGHBOURS = 15


class Cut(NamedTuple):
    """The start of a new level. The numbers are indices into the series."""

    places: list[int]  # where noise allows it to be, the likeliest first
    before: int  # a typical point of the level that ends
    after: int  # a typical point of the level that starts
    size: float  # negative for a fall
    lone: bool  # one level is only the first or the last point

    @property
    def at(self) -> int:
        return self.places[0]


class Levels(NamedTuple):
    cuts: list[Cut]  # oldest first
    outliers: list[float]  # how far each stood from its neighbours


def levels_of(series: Sequence[float], resolution: float) -> Levels:
    """Noise is taken to be at least `resolution`, so that quiet is not overfitted."""
    values = np.asarray(series, dtype=np.float64)
    # The median of |x − y|, for two normal draws, is 0.954 of their standard deviation.
    noise = max(float(np.median(np.abs(np.diff(values)))) / 0.954, resolution)
    values = (values - np.median(values)) / noise
    smooth = _running_median(values)
    is_outlier = (values - smooth) ** 2 > _COST_OF_AN_OUTLIER
    outliers = np.abs(values - smooth)[is_outlier] * noise
    edges = _edges(np.where(is_outlier, smooth, values))
    cuts: list[Cut] = []
    for index in range(1, len(edges) - 1):
        start, at, end = edges[index - 1 : index + 2]
        before = _typical(values, smooth, max(start, at - _NEIGHBOURS), at)
        after = _typical(values, smooth, at, min(end, at + _NEIGHBOURS))
        old, new = float(values[before]), float(values[after])
        near = range(max(start + 1, at - _FURTHEST_SHIFT), min(end, at + _FURTHEST_SHIFT + 1))
        places = _places(values, near, old, new)
        edges[index] = at = places[0]
        if cuts and at - start < _FEWEST_POINTS and cuts[-1].size * (new - old) < 0:
            cuts.pop()  # smoothing had joined some outliers into a level
        else:
            lone = at in (1, len(values) - 1)
            cuts.append(Cut(places, before, after, (new - old) * noise, lone))
    return Levels(cuts, outliers.tolist())


def _running_median(values: _Values) -> _Values:
    """Keeps steps, and drops what is too short to be a level. The ends stay as they are."""
    reach = _FEWEST_POINTS - 1
    padded = np.pad(values, reach, mode="edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, 2 * reach + 1)
    return np.sort(windows, axis=1)[:, reach]


def _edges(values: _Values) -> list[int]:
    """The partition with the least squared error plus cost of cuts, by dynamic programming."""
    count = len(values)
    sums = np.concatenate(([0.0], np.cumsum(values)))
    lengths = np.arange(count, 0, -1, dtype=np.float64)
    # The sum of squares is the same for every partition, so it is left out of the cost.
    best, starts = np.zeros(count + 1), [0] * (count + 1)
    for end in range(1, count + 1):
        # Only the first and the last level may be short: more of them may lie outside the series.
        choices = end if end == count else max(end - _FEWEST_POINTS + 1, 1)
        totals = sums[end] - sums[:choices]
        costs = best[:choices] - totals * totals / lengths[count - end :][:choices]
        starts[end] = int(costs.argmin())
        best[end] = costs[starts[end]] + _COST_OF_A_CUT
    edges = [count]
    while edges[-1]:
        edges.append(starts[edges[-1]])
    return edges[::-1]


def _typical(values: _Values, smooth: _Values, start: int, end: int) -> int:
    return start + int(np.abs(values[start:end] - np.median(smooth[start:end])).argmin())


def _places(values: _Values, near: range, old: float, new: float) -> list[int]:
    """Smoothing can move a cut that has an outlier beside it, so the raw values place it."""

    def misfit(start: int, end: int, level: float) -> float:
        off = values[start:end] - level
        most = np.where(off > 0, _COST_OF_AN_OUTLIER + _TIE_BREAK * off, _COST_OF_A_FAST_OUTLIER)
        return float(np.minimum(off**2, most).sum())

    costs = {at: misfit(near.start, at, old) + misfit(at, near.stop, new) for at in near}
    allowed = min(costs.values()) + _COST_OF_A_PLAUSIBLE_SHIFT
    return sorted((at for at in near if costs[at] <= allowed), key=costs.__getitem__)
