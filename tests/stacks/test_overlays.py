import pytest

from gemmbench.stacks import index
from gemmbench.stacks.install import stack_with
from gemmbench.stacks.lines import parse_point
from gemmbench.stacks.stack import Stack, installed_point
from gemmbench.support.errors import BrokenStack
from gemmbench.worker.client import Options, Worker
from gemmbench.worker.protocol import Probe, Target


def test_a_point_that_is_installed_needs_no_wheel(monkeypatch):
    monkeypatch.setattr(index, "pip", pytest.fail)
    points = [installed_point("numpy"), installed_point("torch")]
    if None in points:
        pytest.skip("needs final releases of numpy and torch")
    stack = stack_with(points)
    assert (stack.overlays, stack.own_environment, stack.torch_varies) == ({}, None, True)


def test_a_library_that_did_not_load_from_its_overlay_is_an_error(tmp_path):
    empty = Stack((parse_point("numpy-2.2.6"),), {"numpy": tmp_path})
    with (
        Worker(empty, Options("cpu")) as worker,
        pytest.raises(BrokenStack, match="numpy was loaded from"),
    ):
        worker.ask(Target("numpy-strided"), Probe(()))


def test_each_point_gets_its_own_folder_for_torch_extensions():
    stacks = [Stack((parse_point(name),)) for name in ("cutlass-3.7.0", "cutlass-3.8.0")]
    assert len({stack.environment("cpu")["TORCH_EXTENSIONS_DIR"] for stack in stacks}) == 2
