"""A stand-in for the driver behind nvidia-ml-py."""

from types import SimpleNamespace

import pynvml


class FakeNvml:
    """`busy` holds the answers to give in turn: a percentage, or an error to raise."""

    def __init__(self, monkeypatch, models=None, busy=(), throttle=0):
        self.models, self.busy, self.throttle = models or {}, list(busy), throttle
        self.fails_to_start = None
        functions = {
            "nvmlInit": self._start,
            "nvmlSystemGetDriverVersion": lambda: "580.95.05",
            "nvmlDeviceGetCount": lambda: len(self.models),
            "nvmlDeviceGetHandleByIndex": lambda index: list(self.models)[index],
            "nvmlDeviceGetHandleByPciBusId": lambda bus_id: bus_id,
            "nvmlDeviceGetUUID": lambda gpu: gpu,
            "nvmlDeviceGetName": lambda gpu: self.models[gpu],
            "nvmlDeviceGetUtilizationRates": lambda gpu: SimpleNamespace(
                gpu=_given(self.busy.pop(0))
            ),
            "nvmlDeviceGetCurrentClocksThrottleReasons": lambda gpu: _given(self.throttle),
        }
        for name, function in functions.items():
            monkeypatch.setattr(pynvml, name, function)

    def _start(self):
        if self.fails_to_start:
            raise pynvml.NVMLError(self.fails_to_start)


def _given(answer):
    if isinstance(answer, Exception):
        raise answer
    return answer
