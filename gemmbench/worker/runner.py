"""Measuring cases on a stack. Every command goes through here."""

import contextlib
import datetime
from collections.abc import Container, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from gemmbench.backends import registry
from gemmbench.model.measurement import Case, Exported, Measurement, Observed, Outcome, with_probes
from gemmbench.model.spec import Spec
from gemmbench.stacks.machine import find_gpu
from gemmbench.stacks.stack import Stack
from gemmbench.support import processes
from gemmbench.support.progress import Progress
from gemmbench.worker import precompile
from gemmbench.worker.client import Options, Worker

_M = TypeVar("_M", bound=Measurement)


class Runner:
    def __init__(self, stack: Stack, options: Options) -> None:
        self.stack, self.options = stack, options
        self._worker = Worker(stack, options)
        self._spares: list[Worker] = []
        gpu = find_gpu() if options.device == "cuda" else None
        # Only built-in kernels say ahead of time what they will compile.
        self._arch = gpu.arch if gpu and not options.kernels_file else None

    def __enter__(self) -> "Runner":
        self.launch()
        return self

    def __exit__(self, *_: object) -> None:
        for worker in (self._worker, *self._spares):
            worker.close()

    def launch(self) -> None:
        self._worker.launch()

    def start_spares(self, count: int) -> None:
        """They share the probes, and a restart then need not wait for torch to be imported."""
        for _ in range(count - len(self._spares)):
            self._spares.append(Worker(self.stack, self.options))
            self._spares[-1].launch()

    def restart(self) -> None:
        self._worker.close()
        self._worker = self._spares.pop() if self._spares else self._worker
        self.launch()

    def on_one_core(self) -> contextlib.AbstractContextManager[None]:
        return self._worker.on_one_core()

    @property
    def introduction(self) -> dict[str, Any]:
        return self._worker.introduction

    @property
    def specs(self) -> list[Spec]:
        if self.options.kernels_file:
            return self._worker.specs
        return [kernel.spec for kernel in registry.builtin().values()]

    @property
    def loaded(self) -> dict[str, Any]:
        """The whole stack, as the worker found it."""
        return self.stack.record(self.options.device, self._worker.versions)

    def measure(
        self,
        cases: Sequence[Case],
        *,
        title: str = "Measuring",
        thorough: bool = False,
        time_compiles: Container[tuple[str, str, str]] = (),
        effort: int = 1,
    ) -> list[Measurement]:
        """One measurement for each case, in the order given."""
        request = {"thorough": thorough, "torch_varies": self.stack.torch_varies, "effort": effort}
        slow = [case for case in cases if self._starts_slowly(case)]
        # Neighbours share inputs and references.
        order = sorted(
            enumerate(cases), key=lambda c: (c[1] in slow, c[1].problem, c[1].spec.operand_format)
        )
        measurements = {}
        # Kernels with a slow set-up do it in a second worker, while the first times the others.
        with Worker(self.stack, self.options) as second, processes.thread_pool(1) as pool:
            if slow:
                second.launch()
                preloading = pool.submit(second.ask, "preload", slow[0].spec.name)
            self.compile(cases)
            stack = self.loaded
            with Progress(title, len(cases)) as progress:
                for index, case in order:
                    if case in slow:
                        preloading.result()
                    worker = second if case in slow else self._worker
                    reply = self._ask(
                        worker, "measure", case, time_compile=case.key in time_compiles, **request
                    )
                    measurements[index] = _completed(Measurement, case, reply, stack)
                    progress.step(case.name)
        return [measurements[index] for index in range(len(cases))]

    def judge(self, case: Case, probes: Outcome) -> Observed:
        """`check`'s judge on one case, untimed. What the case itself shows comes before a probe."""
        if probes.status == "crashed" and not case.spec.why_not(
            case.problem.shape, self.options.device
        ):
            return Observed.of(case, probes)  # each crash costs a worker, and each hang a timeout
        observed = _completed(Observed, case, self.ask("judge", case), {})
        if observed.status != "pass":
            return observed
        return replace(with_probes(observed, probes), by_probe=probes.wrong)

    def probe_cases(
        self, cases: Sequence[Case], index_limit: int | None = None
    ) -> dict[str, Outcome]:
        runnable = [
            c.spec for c in cases if not c.spec.why_not(c.problem.shape, self.options.device)
        ]
        # One that is wrong on purpose would only fail them.
        return self.probe([s for s in dict.fromkeys(runnable) if not s.expected_wrong], index_limit)

    def warm(self, case: Case) -> Outcome:
        """Calls the kernel once, so that it compiles."""
        return Outcome(**self.ask("warm", case))

    def export(
        self, case: Case, path: Path, *, packed: bool, wrong: bool, shrink: bool
    ) -> Exported:
        """Saves inputs for a reproducer: if the kernel is `wrong`, the first that show it."""
        reply = self.ask("export", case, path=str(path), packed=packed, wrong=wrong, shrink=shrink)
        return Exported(**reply)

    def ask(self, action: str, case: Case, **request: Any) -> dict[str, Any]:
        return self._ask(self._worker, action, case, **request)

    def probe(self, specs: Sequence[Spec], index_limit: int | None) -> dict[str, Outcome]:
        """Each kernel's outcome on the probes that do not depend on the timed shapes."""
        outcomes = {}

        def ask(worker: Worker, spec: Spec) -> None:
            outcomes[spec.name] = Outcome(**worker.ask("probe", spec.name, index_limit=index_limit))

        # Users' kernels may share files or state, and the largest probe needs the whole device.
        if self._spares:
            precompile.in_workers("Probing", specs, ask, [self._worker, *self._spares])
        elif (
            self._arch and not index_limit and precompile.worker_count(len(specs), self.options) > 1
        ):
            with precompile.workers_for(len(specs), self.stack, self.options) as workers:
                precompile.in_workers("Probing", specs, ask, workers)
        else:
            with Progress("Probing", len(specs)) as progress:
                for spec in specs:
                    ask(self._worker, spec)
                    progress.step(spec.name)
        return outcomes

    def compile(self, cases: Sequence[Case]) -> None:
        if self._arch:
            runnable = [c for c in cases if not c.spec.why_not(c.problem.shape, "cuda")]
            precompile.build_all(precompile.builds_for(runnable, self.stack, self._arch))
            precompile.warm(runnable, self.stack, self.options, self.loaded)

    def _starts_slowly(self, case: Case) -> bool:
        return bool(self._arch and registry.builtin()[case.spec.name].preload)

    def _ask(self, worker: Worker, action: str, case: Case, **request: Any) -> dict[str, Any]:
        if reason := case.spec.why_not(case.problem.shape, self.options.device):
            return vars(Outcome("skipped", reason))
        if (
            self._arch
            and action != "sample"
            and (failure := precompile.build_failure(case, self.stack, self._arch))
        ):
            return vars(failure)
        problem = {} if action == "sample" else {"problem": str(case.problem)}
        return worker.ask(action, case.spec.name, tile=case.tile, **problem, **request)


def _completed(kind: type[_M], case: Case, reply: dict[str, Any], stack: dict[str, Any]) -> _M:
    now = datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="seconds")
    ours = {"fingerprint": case.spec.fingerprint, "stack": stack, "measured_at": now}
    return kind.from_json(vars(kind.of(case)) | reply | ours)
