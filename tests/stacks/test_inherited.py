"""What a host sets for its own torch and Triton, as NVIDIA's images do, stays with those."""

import os
import venv

import pytest

from gemmbench.stacks.lines import parse_point
from gemmbench.stacks.stack import Stack, curve_of, variables_set
from gemmbench.workflows import build_curves
from tests.projects import project_with

HOSTS_PTXAS = "/usr/local/cuda/bin/ptxas"
# Such as OPENBLAS_CORETYPE, which some hosts need.
ALREADY_SET = variables_set("cpu")


@pytest.fixture
def image(monkeypatch):
    monkeypatch.setenv("TRITON_PTXAS_PATH", HOSTS_PTXAS)
    monkeypatch.setenv("LD_LIBRARY_PATH", "/host/site-packages/torch/lib:/driver/lib")
    monkeypatch.setenv("PYTHONPATH", "/host/extras")


def test_the_installed_stack_keeps_the_hosts_variables_and_records_its_assembler(image):
    assert Stack().environment("cpu").items() >= os.environ.items()
    assert Stack().record("cpu", {})["variables"] == ALREADY_SET | {
        "TRITON_PTXAS_PATH": HOSTS_PTXAS
    }


def test_another_triton_uses_its_own_assembler_unless_its_side_names_one(image, tmp_path):
    point, overlays = parse_point("triton-3.1.0"), {"triton": tmp_path}
    assert "TRITON_PTXAS_PATH" not in Stack((point,), overlays).environment("cpu")
    assert Stack((point,), overlays).record("cpu", {})["variables"] == ALREADY_SET
    chosen = Stack((point,), overlays, variables={"TRITON_PTXAS_PATH": "/chosen"})
    assert chosen.environment("cpu")["TRITON_PTXAS_PATH"] == "/chosen"


def test_another_torch_gets_its_own_libraries_and_the_hosts_driver(image, tmp_path):
    venv.create(tmp_path, symlinks=True)
    packages = next(tmp_path.glob("lib/*/site-packages"))
    own = [packages / "torch/lib", packages / "nvidia/cublas/lib"]
    for folder in own:
        folder.mkdir(parents=True)
    (packages / "torch/__init__.py").touch()
    variables = Stack((parse_point("torch-2.5.1"),), {}, tmp_path).environment("cpu")
    assert variables["LD_LIBRARY_PATH"].split(":") == [*map(str, own), "/driver/lib"]
    assert not variables["PYTHONPATH"]
    assert "TRITON_PTXAS_PATH" not in variables


def test_a_hosts_assembler_has_a_curve_on_the_lines_that_use_it(image, tmp_path, monkeypatch):
    monkeypatch.setattr(build_curves, "version_of", lambda path: "13.4.1")
    place = project_with(tmp_path).place(parse_point("scipy-1.16.3"))
    assert build_curves.assembler_part(tmp_path, place, "scipy") == {"ptxas": "13.4.1"}
    assert build_curves.assembler_part(tmp_path, place, "triton") == {}


def test_tritons_fusion_switch_is_recorded_and_starts_a_curve(monkeypatch):
    usual = curve_of("triton", "cpu")
    monkeypatch.setenv("TRITON_DEFAULT_FP_FUSION", "0")
    assert Stack().record("cpu", {})["variables"] == ALREADY_SET | {"TRITON_DEFAULT_FP_FUSION": "0"}
    assert curve_of("triton", "cpu") != usual


def test_a_token_in_a_sides_variable_is_not_recorded():
    stack = Stack(variables={"WEIGHTS_URL": "https://me:s3cret@example.invalid/w"})
    assert "s3cret" not in repr(stack.record("cpu", {}))
