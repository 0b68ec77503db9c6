import pytest
from hypothesis import given
from hypothesis import strategies as st

from gemmbench.judge import memory
from gemmbench.judge.under_test import KernelUnderTest
from gemmbench.model.problem import Problem, Shape, parse_problems
from gemmbench.timing.measure import measure_case
from gemmbench.workflows.cases import cases_of
from tests.judge.declared import twin

GROUPED, BATCHED, PLAIN = (twin("bfloat16", op=op) for op in ("grouped", "batched", None))


@given(st.integers(1, 300), st.integers(1, 500), st.sampled_from([1, 16]), st.booleans())
def test_groups_hold_every_row_in_whole_steps(count, steps, align, skewed):
    operation = twin("bfloat16", op="grouped", align=align).operation
    rows = operation.rows(Shape(steps * align, 16, 16, count, skewed))
    assert (len(rows), sum(rows)) == (count, steps * align)
    assert all(size >= 0 and size % align == 0 for size in rows)
    assert skewed or max(rows) - min(rows) <= align


def test_skewed_groups_never_change():
    """Stored times are comparable only while they stay as they are."""
    rows = GROUPED.operation.rows(Problem.parse("8x4096x8x8-skewed").shape)
    assert rows == [316, 0, 527, 263, 1580, 394, 226, 790]


def test_a_plain_shape_gets_a_count_and_other_kernels_skip_four_parts():
    given = parse_problems("16x16x16", "8x16x16x16", "4x16x16x16-skewed")
    cases = cases_of([k.spec for k in (GROUPED, BATCHED, PLAIN)], given, "cpu", built_in=False)
    assert [(str(c.problem), c.spec.why_not(c.problem.shape, "cpu")) for c in cases] == [
        ("8x16x16x16", None),
        ("4x16x16x16-skewed", None),
        ("8x16x16x16", None),
        ("4x16x16x16-skewed", "takes no groups"),
        ("16x16x16", None),
        ("8x16x16x16", "takes no batches or groups"),
        ("4x16x16x16-skewed", "takes no batches or groups"),
    ]


@pytest.mark.parametrize(
    ("kernel", "problem", "flops", "elements"),
    [
        (BATCHED, "3x4x5x6", 3 * 240, 3 * (24 + 30 + 20)),
        # An empty group's weights are not read, and the three offsets take four bytes each.
        (GROUPED, "3x(1+0+3)x5x6", 240, 24 + 2 * 30 + 20 + 6),
        (twin("bfloat16", accumulate=True, bias=True), "4x5x6", 240, 24 + 30 + 5 + 2 * 20),
    ],
)
def test_flops_and_bytes_are_counted_truly(kernel, problem, flops, elements):
    measured = measure_case(KernelUnderTest(kernel, "cpu"), Problem.parse(problem))
    assert (measured.status, measured.flops, measured.bytes_moved) == ("pass", flops, 2 * elements)


@pytest.mark.parametrize("op", ["batched", "grouped"])
@pytest.mark.parametrize("last_is_lost", [False, True])
def test_a_shape_too_large_to_judge_whole_is_judged_in_pieces(monkeypatch, op, last_is_lost):
    def product(a, b):
        total = a.float() @ b.float()
        total[:, 1000:] *= not last_is_lost
        return total

    monkeypatch.setattr(memory, "has_room_to_judge", lambda spec, shape, *_, **__: shape.n < 999)
    tested = KernelUnderTest(twin("bfloat16", product, op=op, bias=True, accumulate=True), "cpu")
    measured = measure_case(tested, Problem.parse("3x20x1001x16"), effort=0)
    assert measured.status == ("fail" if last_is_lost else "pass"), measured.reason
