"""What a worker does for each request."""

import contextlib
import dataclasses
import platform
from pathlib import Path
from typing import Any

import torch

from gemmbench.backends import registry, tiles
from gemmbench.backends.replay.kernel import replay_of
from gemmbench.judge import compiled
from gemmbench.judge.configs import configs_of, configured
from gemmbench.judge.export import export
from gemmbench.judge.sequence import call_once, judge_case, probe_kernel, warm, warm_layouts
from gemmbench.judge.trials import Shared
from gemmbench.judge.under_test import KernelUnderTest
from gemmbench.kernels.kernel import Kernel
from gemmbench.model.faults import Fault
from gemmbench.model.measurement import (
    Case,
    Measurement,
    Observed,
    Outcome,
)
from gemmbench.model.problem import Problem
from gemmbench.model.replay import ReplaySpec
from gemmbench.support import phases
from gemmbench.timing import samplers
from gemmbench.timing.measure import measure_case
from gemmbench.timing.survey import survey_tile
from gemmbench.worker import files_read, libraries, protocol, torch_settings
from gemmbench.worker.binaries import binaries_of
from gemmbench.worker.failures import outcome_of
from gemmbench.worker.local_memory import LocalMemory
from gemmbench.worker.prepared_case import PreparedCase
from gemmbench.worker.protocol import Answer, Introduction, Request, Start, Target

_SPARE_BYTES = 2**30  # of cached GPU memory, beyond which it is given back between cases
# After one of these, memory may be spoilt or work may still be running.
_TAINTING_FAULTS = ("out-of-bounds", "overwrite", "thread")


class Handlers:
    def __init__(self, start: Start) -> None:
        self._device, self._seed = start.device, start.seed
        # Before the user's file, so that a library that cannot load is not blamed on it.
        libraries.import_those_under_test()
        if start.device == "cuda" and not torch.cuda.is_available():
            raise RuntimeError(f"torch {torch.__version__} sees no GPU")
        file = start.kernels_file
        self._kernels = registry.load_file(Path(file)) if file else registry.builtin()
        self._switches = torch_settings.switches(start.device)
        self._local_memory = LocalMemory() if start.device == "cuda" else None
        self._may_keep_graphs = bool(file)  # no built-in kernel or replay has a graph of its own
        self._shared = Shared()
        self._held: PreparedCase | None = None
        self._last_shape: object = None

    def introduce(self) -> Introduction:
        found = libraries.found(self._device)
        versions = {name: library.version for name, library in found.items()}
        versions["python"] = platform.python_version()
        if self._device == "cuda":
            versions["cuda"] = str(torch.version.cuda)
        return Introduction(
            versions=versions,
            origins={name: str(it.origin) for name, it in found.items() if it.origin},
            specs=[kernel.spec for kernel in self._kernels.values()],
            details=torch_settings.details(),
            triton_pin=torch_settings.triton_pin(),
        )

    def answer(self, target: Target, request: Request[Any]) -> Answer:
        if not (target.replay or target.kernel in self._kernels):
            return Answer(vars(Outcome("skipped", "there is no such kernel at this point")))
        phases.reset()
        try:
            with tiles.trying(target.tile):
                reply = self._reply(target, request)
        except (Exception, SystemExit) as error:
            probing = isinstance(request, protocol.Probe)
            reply = outcome_of(error, probing=probing, device_is_lost=bool(self._device_error()))
        if lost := self._device_error():
            if reply.status != "crashed":  # what else was seen of that call means nothing
                reply = outcome_of(lost, probing=False, device_is_lost=True)
            return Answer(dataclasses.asdict(reply), broken=True)
        if isinstance(request, protocol.Probe | protocol.Warm):
            # Many workers do these at once, and then stand by while another needs the memory.
            self._shared.clear()
            self._release_memory(None, always=True)
        # Whatever a kernel leaves switched, such as TF32 or autocast, must not reach the next.
        tainted = not isinstance(request, protocol.Sample) and (
            reply.fault in _TAINTING_FAULTS
            or bool(samplers.failed_captures)
            or torch_settings.switches(self._device) != self._switches
            or bool(self._may_keep_graphs and self._local_memory and self._local_memory.has_grown)
        )
        return Answer(dataclasses.asdict(reply), tainted=tainted)

    def _reply(self, target: Target, request: Request[Any]) -> Outcome:
        match request, self._held:
            case protocol.Sample(), PreparedCase() as held:
                return held.sample()
            case protocol.JudgeTimedCalls(seconds), PreparedCase() as held:
                return held.judge_timed_calls(seconds)
        self._held = None
        if self._local_memory and not self._may_keep_graphs:
            self._local_memory.shrink()
        problem: Problem | None = getattr(request, "problem", None)
        self._release_memory(problem and problem.shape)
        compiled.begin((target, problem and problem.shape))
        with configured(self._kernel(target), target.config) as kernel:
            return self._do(
                KernelUnderTest(kernel, self._device, self._seed, self._shared), request
            )

    def _kernel(self, target: Target) -> Kernel:
        if target.replay:
            return replay_of(target.replay)
        kernel = self._kernels[target.kernel]
        if target.layouts:
            return kernel.declaring(a_layout=target.layouts[0], b_layout=target.layouts[1])
        return kernel

    def _do(self, tested: KernelUnderTest, request: Request[Any]) -> Outcome:
        match request:
            case protocol.Probe(timed, index_limit, quick):
                outcome = probe_kernel(tested, index_limit, timed=timed, quick=quick)
                if isinstance(tested.spec, ReplaySpec):  # which has only the model's own layouts
                    outcome.not_probed = [n for n in outcome.not_probed if "contiguous=" not in n]
                at = list(timed) if tested.seen.declined_the_usual_shape else None
                return protocol.Probed(**outcome.outcome, at=at, files=files_read.so_far())
            case protocol.ListConfigs(shapes):
                return protocol.Configs(configs=configs_of(tested, shapes))
            case protocol.Judge(problem, thorough):
                observed = Observed.of(Case(tested.spec, problem))
                judge_case(tested, problem, observed, thorough=thorough)
                return observed
            case protocol.Measure():
                return measure_case(tested, **vars(request))
            case protocol.Survey(problem):
                return survey_tile(tested, problem)
            case protocol.CallOnce(problem, layouts):
                measurement = Measurement.of(Case(tested.spec, problem))
                call_once(tested.in_layouts(layouts), problem, measurement)
                return measurement
            case protocol.Hold():
                self._held = PreparedCase(tested, request)
                return self._held.describe()
            case protocol.Export(problem, path, packed, wrong, shrink):
                return export(tested, problem, path, packed, wrong, shrink)
            case protocol.FindBinaries(problem):
                return protocol.Located(binaries=binaries_of(tested, problem))
            case protocol.Warm(problem):
                with contextlib.suppress(Fault):
                    warm(tested, problem)
                return Outcome()
            case protocol.WarmLayouts(part, parts):
                warm_layouts(tested, part, parts)
                return Outcome()
            case protocol.Preload() if tested.kernel.preload:
                tested.kernel.preload()
                return Outcome()
        raise RuntimeError(f"{request} comes out of turn")

    def _device_error(self) -> RuntimeError | None:
        """After an illegal access, every later CUDA call in the process fails."""
        try:
            if self._device == "cuda":
                torch.cuda.synchronize()
        except RuntimeError as error:
            return error
        return None

    def _release_memory(self, shape: object, *, always: bool = False) -> None:
        """Each graph keeps a pool of its own, so without this, memory would grow with each case."""
        if self._device != "cuda" or samplers.failed_captures:
            return
        pooled = sum(
            segment["total_size"]
            for segment in torch.cuda.memory_snapshot()
            if tuple(segment["segment_pool_id"]) != (0, 0)
        )
        if always or shape != self._last_shape or pooled > _SPARE_BYTES:
            torch.cuda.empty_cache()
        self._last_shape = shape
