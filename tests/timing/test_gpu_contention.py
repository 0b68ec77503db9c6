from types import SimpleNamespace

import pynvml
import pytest

from gemmbench.stacks import nvml
from gemmbench.stacks.machine import find_gpu
from gemmbench.timing import gpu_contention
from tests.fake_nvml import FakeNvml

LOST = pynvml.NVMLError(pynvml.NVML_ERROR_GPU_IS_LOST)


@pytest.fixture
def driver(monkeypatch):
    monkeypatch.setattr(gpu_contention, "find_gpu", lambda: SimpleNamespace(bus_id="0000:01:00.0"))
    monkeypatch.setattr(gpu_contention, "_UTILISATION_SECONDS", 0)
    yield FakeNvml(monkeypatch)
    gpu_contention._warn_once.cache_clear()
    nvml.driver_version.cache_clear()


@pytest.mark.parametrize(
    ("busy", "sentence"),
    [
        ([0], ""),
        ([90, 40, 0], ""),
        ([LOST, 0], ""),
        ([90, 90, 60], "another process kept the GPU 60% busy"),
        ([LOST] * 3, "whether another process used the GPU is unknown (NVML says: GPU is lost)"),
    ],
)
def test_the_gpu_is_idle_only_once_the_driver_says_so(driver, busy, sentence):
    driver.busy = list(busy)
    assert (gpu_contention.other_users(), driver.busy) == (sentence, [])


def test_a_host_that_never_answers_is_warned_of_once_and_still_gets_verdicts(driver, capsys):
    driver.busy = [pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)] * 2
    assert [gpu_contention.other_users(), gpu_contention.other_users()] == ["", ""]
    assert capsys.readouterr().err.count("unknown on this host (NVML says: Not Supported)") == 1


@pytest.mark.parametrize(
    ("reasons", "sentence"),
    [
        (pynvml.nvmlClocksThrottleReasonSwPowerCap, ""),
        (pynvml.nvmlClocksThrottleReasonHwThermalSlowdown, "the GPU was throttled by heat"),
        (LOST, "whether the GPU was throttled is unknown (NVML says: GPU is lost)"),
    ],
)
def test_throttling_is_named_or_unknown(driver, reasons, sentence):
    driver.throttle = reasons
    assert gpu_contention.throttling() == sentence


def test_a_driver_version_that_cannot_be_had_is_unknown_with_the_cause(driver, capsys):
    nvml.driver_version.cache_clear()
    driver.fails_to_start = pynvml.NVML_ERROR_LIBRARY_NOT_FOUND
    assert nvml.driver_version() == "unknown"
    assert "Library Not Found" in capsys.readouterr().err


@pytest.mark.gpu
def test_the_real_driver_answers():
    gpu = find_gpu()
    assert int(gpu.driver.split(".")[0]) >= 450
    assert gpu.name in nvml.gpu_models().values()
    assert 0 <= nvml.busy_percent(gpu.bus_id) <= 100
    assert "unknown" not in gpu_contention.throttling()
