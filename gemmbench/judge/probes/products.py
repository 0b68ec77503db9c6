"""The probes that one shape gets, each adding one difficulty to the last."""

import contextlib

from gemmbench.judge.diagnosis import verify
from gemmbench.judge.probes.accumulation import probe_sums
from gemmbench.judge.probes.input_bits import probe_input_bits
from gemmbench.judge.probes.parts import probe_codes, probe_scales
from gemmbench.judge.probes.random_inputs import probe_budget
from gemmbench.judge.under_test import KernelUnderTest
from gemmbench.model.problem import Shape
from gemmbench.support.errors import Unsupported


def probe_indexing(tested: KernelUnderTest, shape: Shape) -> None:
    if tested.operation.opaque:
        probe_budget(tested, shape)
    else:
        verify(tested, tested.plain_trial(shape))


def probe_indexing_and_scales(tested: KernelUnderTest, shape: Shape) -> None:
    probe_indexing(tested, shape)
    with contextlib.suppress(Unsupported):  # a user's reference may hide the product
        probe_scales(tested, shape)


def probe_exact_products(tested: KernelUnderTest, shape: Shape) -> None:
    probe_codes(tested, shape)
    probe_sums(tested, shape)
    probe_scales(tested, shape)


def probe_precision(tested: KernelUnderTest, shape: Shape) -> None:
    """All of these that the operation allows."""
    probe_indexing(tested, shape)
    for probe in (probe_exact_products, probe_input_bits):
        with contextlib.suppress(Unsupported):
            probe(tested, shape)
