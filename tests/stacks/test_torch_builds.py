"""Builds of torch for several versions of CUDA, as tiny wheels on an index of the tests' own."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy
import pytest

from gemmbench.stacks import install, machine, torch_builds
from gemmbench.stacks.cache import cache_dir
from gemmbench.stacks.lines import parse_point
from gemmbench.support.errors import Unavailable
from tests.indexes import serving, set_pip, write_wheel
from tests.projects import project_with

POINT = parse_point("torch-2.11.0")


@pytest.fixture
def offer(tmp_path_factory, monkeypatch):
    """Points pip at a new folder with these builds of torch."""
    monkeypatch.setenv("GEMMBENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setattr(torch_builds, "installed_tag", lambda: "")

    def offer(*versions, requires=()):
        folder = tmp_path_factory.mktemp("wheels")
        for version in versions:
            write_wheel(folder, "torch", version, requires=requires)
        set_pip(monkeypatch, no_index=1, find_links=folder)
        return folder

    return offer


def with_gpu(monkeypatch, arch, cuda):
    monkeypatch.setattr(machine, "find_gpu", lambda: SimpleNamespace(arch=arch, driver="570.1"))
    monkeypatch.setattr(machine, "newest_cuda", lambda: cuda)
    monkeypatch.setattr(install, "choose_device", lambda _: "cuda")


@pytest.mark.parametrize(
    ("version", "arch", "driver", "says"),
    [
        ("2.11.0", 90, (12, 8), "CUDA 13.0, and driver 570.1 runs only up to CUDA 12.*/whl/cu126"),
        ("2.11.0+cu126", 100, (13, 0), "no code for sm100.*/whl/cu130"),
        ("2.11.0+cu130", 70, (13, 0), "no code for sm70.*/whl/cu126"),
        ("2.11.0+cpu", 90, (13, 0), "the CPU alone.*/whl/cu130"),
    ],
)
def test_a_build_that_cannot_run_is_refused_before_it_is_installed(
    offer, monkeypatch, version, arch, driver, says
):
    offer(version, requires=["cuda-toolkit[cublas]==13.0.2"])
    with_gpu(monkeypatch, arch, driver)
    with pytest.raises(Unavailable, match=says):
        install.environment_of(POINT)
    assert not list(cache_dir().glob("environments/*"))


@pytest.mark.parametrize(("driver", "taken"), [((12, 4), "cu126"), ((13, 0), "cu130")])
def test_the_newest_build_that_the_driver_runs_is_taken(offer, monkeypatch, driver, taken):
    offer("2.11.0+cpu", "2.11.0+cu126", "2.11.0+cu130")
    with_gpu(monkeypatch, 90, driver)
    assert torch_builds.build_of(POINT).tag == taken


def test_two_builds_of_one_release_do_not_share_a_curve(offer, tmp_path):
    curves = []
    for version in ("2.11.0+cu126", "2.11.0+cu130", "2.11.0"):
        offer(version)
        curves.append(project_with(tmp_path).place(POINT).curve)
    assert [curve.get("build") for curve in curves] == ["cu126", "cu130", None]


def test_an_environment_has_its_own_numpy_whatever_lies_on_pythonpath(offer, monkeypatch):
    folder = offer("2.11.0+cpu")
    write_wheel(folder, "numpy", numpy.__version__)
    write_wheel(folder, "setuptools", "80.0")
    monkeypatch.setenv("PYTHONPATH", str(Path(numpy.__file__).parents[1]))
    with serving(folder) as host:
        set_pip(monkeypatch, index_url=f"http://{host}/simple")
        environment = install.environment_of(POINT, "cpu")
    subprocess.run([environment / "bin/python", "-Ic", "import numpy, torch"], check=True)
    assert sys.implementation.cache_tag in environment.name

    set_pip(monkeypatch, no_index=1)
    assert install.environment_of(POINT, "cpu") == environment  # with no index in reach
