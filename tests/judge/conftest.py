import functools

import pytest

from gemmbench.formats.base.draws import Draws

SIZES_KEPT = range(2**13, 2**19)  # smaller ones are drawn at once, and larger ones fill memory


@functools.cache
def remembering(draw):
    """A draw depends only on its stream's name and place, and on its arguments."""
    kept = {}

    def remembered(self, rows, columns, *limits):
        if self.device != "cpu" or rows * columns not in SIZES_KEPT:
            return draw(self, rows, columns, *limits)
        if (key := (self._name, self._count, rows, columns, limits)) in kept:
            self._count += 1
        else:
            values = draw(self, rows, columns, *limits)
            kept[key] = values.char() if values.char().double().equal(values) else values
        return kept[key].double().clone()

    return remembered


@pytest.fixture(autouse=True)
def each_draw_made_once(monkeypatch):
    """Hundreds of kernels get the same probes, and drawing them is a fifth of the time."""
    for name in ("normal", "uniform", "integers"):
        monkeypatch.setattr(Draws, name, remembering(getattr(Draws, name)))
