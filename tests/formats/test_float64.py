from fractions import Fraction

import pytest

from gemmbench import formats
from gemmbench.formats.base.draws import Draws


@pytest.mark.parametrize("draw", ["normal", "uniform"])
def test_the_reference_is_right_to_its_last_place_where_a_plain_product_is_not(draw):
    draw = getattr(Draws("cpu", 0), draw)
    a, b = draw(4, 4000) / 3, draw(4000, 4) / 7
    exact = [
        float(sum(Fraction(x) * Fraction(y) for x, y in zip(row, column, strict=True)))
        for row in a.tolist()
        for column in b.t().tolist()
    ]
    assert formats.declare("float64", {}).product(a, b).flatten().tolist() == exact
    assert (a @ b).flatten().tolist() != exact
