"""What a worker does for each request."""

import contextlib
import dataclasses
import importlib
import importlib.metadata
import platform
import re
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

from gemmbench.backends import registry, tiles
from gemmbench.backends.torch.flags import applied, precision_settings
from gemmbench.judge import phases
from gemmbench.judge.export import export
from gemmbench.judge.sequence import judge_case, probe_kernel
from gemmbench.judge.under_test import Fault, KernelUnderTest, Shared
from gemmbench.model.measurement import Case, Measurement, Outcome, Tile
from gemmbench.model.problem import Problem
from gemmbench.stacks.builds import BuildError
from gemmbench.stacks.cutlass import cutlass_root, cutlass_version
from gemmbench.support.errors import Unsupported
from gemmbench.timing import samplers
from gemmbench.timing.timer import cold_compile_seconds, time_case
from gemmbench.worker.prepared_case import Holder
from gemmbench.worker.torch_settings import torch_settings

_MESSAGE_CHARACTERS = 500
_SPARE_BYTES = 2**30  # of cached GPU memory, beyond which it is given back between cases


class Handlers:
    def __init__(self, device: str, kernels_file: str | None, seed: int, load: list[str]) -> None:
        self._device, self._seed = device, seed
        # Before the user's file, so that a library that cannot load is not blamed on it.
        self._modules = {name: importlib.import_module(name) for name in {"numpy", "torch", *load}}
        if device == "cuda" and not torch.cuda.is_available():
            raise RuntimeError(f"torch {torch.__version__} sees no GPU")
        self._kernels = (
            registry.load_file(Path(kernels_file)) if kernels_file else registry.builtin()
        )
        self._shared = Shared()
        self._holder = Holder()
        self._last_shape = ""

    def introduce(self) -> dict[str, Any]:
        """The libraries that were really loaded, where from, and the kernels."""
        versions = {name: str(module.__version__) for name, module in self._modules.items()}
        origins = {name: module.__file__ for name, module in self._modules.items()}
        versions["python"] = platform.python_version()
        if root := cutlass_root():
            versions["cutlass"], origins["cutlass"] = cutlass_version(root), str(root)
        if self._device == "cuda":
            versions["cuda"] = str(torch.version.cuda)
            with contextlib.suppress(importlib.metadata.PackageNotFoundError):
                versions.setdefault("triton", importlib.metadata.version("triton"))
        specs = [dataclasses.asdict(kernel.spec) for kernel in self._kernels.values()]
        return {"versions": versions, "origins": origins, "specs": specs, **torch_settings()}

    def answer(self, action: str, kernel: str, tile: Tile | None, **request: Any) -> Any:
        if kernel not in self._kernels:
            return dataclasses.asdict(Outcome("skipped", "there is no such kernel at this point"))
        subject = KernelUnderTest(self._kernels[kernel], self._device, self._seed, self._shared)
        actions: dict[str, Callable[..., Outcome]] = {
            "measure": self._measure,
            "probe": probe_kernel,
            "judge": self._holder.judge,
            "hold": self._holder.hold,
            "sample": self._holder.sample,
            "export": export,
            "warm": self._warm,
            "preload": self._preload,
        }
        phases.last_note = ""
        try:
            if action != "sample":
                self._holder.release()
                self._release_memory(request.get("problem", "").partition("-")[0])
            with tiles.trying(tile), _switches_restored():
                outcome = actions[action](subject, **request)
        except Unsupported as reason:
            outcome = Outcome("skipped", str(reason))
        except BuildError as error:
            outcome = Outcome("crashed", str(error), "build", log=error.log)
        except (Exception, SystemExit, KeyboardInterrupt) as error:
            outcome = Outcome("crashed", _raised(error), log=traceback.format_exc())
            outcome.fault = "build" if _could_not_build(error) else ""
            if action == "probe" and isinstance(error, AssertionError | ValueError):
                outcome.reason += " (If that is a limit, declare it: align=, contiguous=, shapes=.)"
        return dataclasses.asdict(outcome)

    def health(self) -> dict[str, bool]:
        """After an illegal access, every later CUDA call in the process fails."""
        try:
            if self._device == "cuda":
                torch.cuda.synchronize()
        except RuntimeError:
            return {"broken": True}
        return {"tainted": bool(samplers.failed_captures)}

    def _measure(
        self,
        subject: KernelUnderTest,
        problem: str,
        thorough: bool,
        torch_varies: bool,
        effort: int,
        time_compile: bool,
    ) -> Measurement:
        case = Case(subject.spec, Problem.parse(problem))
        measurement = Measurement.of(case)
        trial = judge_case(subject, case.problem, measurement, thorough=thorough)
        if measurement.fault not in ("output-form", "overwrite", "out-of-bounds"):
            time_case(subject, trial, measurement, torch_varies=torch_varies, effort=effort)
            if time_compile:
                measurement.compile_seconds = cold_compile_seconds(subject, trial)
        return measurement

    def _warm(self, subject: KernelUnderTest, problem: str) -> Outcome:
        """Calls the kernel once, so that it compiles."""
        with contextlib.suppress(Fault):
            subject.run(subject.random_trial(Problem.parse(problem)))
        return Outcome()

    def _preload(self, subject: KernelUnderTest) -> Outcome:
        assert subject.kernel.preload is not None
        subject.kernel.preload()
        return Outcome()

    def _release_memory(self, shape: str) -> None:
        """Each graph keeps a pool of its own, so without this, memory would grow with each case."""
        if self._device != "cuda" or samplers.failed_captures:
            return
        pooled = sum(
            segment["total_size"]
            for segment in torch.cuda.memory_snapshot()
            if tuple(segment["segment_pool_id"]) != (0, 0)
        )
        if shape != self._last_shape or pooled > _SPARE_BYTES:
            torch.cuda.empty_cache()
        self._last_shape = shape


def _could_not_build(error: BaseException) -> bool:
    """As against running and going wrong. A search steps round such a point."""
    compiler = re.search("Compil|PTXAS|CalledProcess", type(error).__name__)
    extension = "Error building extension" in str(error)
    return isinstance(error, ImportError | SyntaxError) or bool(compiler) or extension


def _raised(error: BaseException) -> str:
    kind, lines = type(error).__name__, str(error).strip().splitlines() or ["no message"]
    # Triton's compiler shows the source first, and the cause last.
    message = lines[-1 if kind == "CompilationError" else 0][:_MESSAGE_CHARACTERS]
    return f"It raised {kind} {phases.last_note}".strip() + f": {message}"


@contextlib.contextmanager
def _switches_restored() -> Iterator[None]:
    """So that a kernel that turns TF32 on, and leaves it on, does not fail the next."""
    switches = [
        (owner, name, getattr(owner, name)) for owner, name, _ in precision_settings(tf32=False)
    ]
    try:
        overall = torch.get_float32_matmul_precision()
    except RuntimeError:  # the user's file mixed the old and new switches
        overall = None
    dtype = torch.get_default_dtype()
    with applied(switches):
        try:
            yield
        finally:
            torch.set_default_dtype(dtype)
            if overall:
                torch.set_float32_matmul_precision(overall)
