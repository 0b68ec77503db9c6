"""Workers that run nothing and answer at once, for tests of what the parent does."""

import functools
import sys

import pytest

from gemmbench.backends import registry
from gemmbench.worker import protocol
from gemmbench.worker.client import Worker


def fake_workers(patch, seconds=lambda stack, problem: 1e-3, control=lambda stack: 1e-3):
    """Every kernel is right. Returns the list in which each request is noted."""
    asked = []

    @functools.cache
    def specs_of(file):
        with pytest.MonkeyPatch.context() as loading:
            loading.setattr(sys, "path", list(sys.path))
            return [kernel.spec for kernel in registry.load_file(file).values()] if file else []

    def introduction(worker):
        return protocol.Introduction({"torch": "2"}, specs=specs_of(worker._options.kernels_file))

    def ask(worker, target, request, *, confirm=True):
        asked.append(request)
        worker.problem = getattr(request, "problem", None) or getattr(worker, "problem", None)
        reply, time = request.reply(), seconds(worker._stack, worker.problem)
        match request:
            case protocol.Measure():
                reply.errors, reply.timer, reply.control = {"relative": 1e-7}, "clock", "torch"
                reply.samples, reply.control_samples = [time] * 6, [control(worker._stack)] * 6
            case protocol.Hold():
                reply.timer, reply.calls, reply.used = "clock", 1, worker._stack.paths
            case protocol.Sample():
                reply.seconds = time
        return reply

    patch.setattr(Worker, "launch", lambda worker: None)
    patch.setattr(Worker, "introduction", property(introduction))
    patch.setattr(Worker, "ask", ask)
    return asked
