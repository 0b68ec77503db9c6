"""Measuring cases on a stack. Every command goes through here."""

import datetime
from collections.abc import Container, Sequence
from typing import Any

from gemmbench import processes
from gemmbench.kernels import registry
from gemmbench.kernels.spec import Spec
from gemmbench.measure import ahead
from gemmbench.measure.client import Options, Worker
from gemmbench.measure.record import Case, Measurement, Outcome
from gemmbench.report.progress import Progress
from gemmbench.stacks.machine import find_gpu
from gemmbench.stacks.stack import Stack


class Runner:
    def __init__(self, stack: Stack, options: Options) -> None:
        self._stack, self._options = stack, options
        self._worker = Worker(stack, options)
        gpu = find_gpu() if options.device == "cuda" else None
        # Only built-in kernels say ahead of time what they will compile.
        self._arch = gpu.arch if gpu and not options.kernels_file else None

    def __enter__(self) -> "Runner":
        self._worker.launch()
        return self

    def __exit__(self, *_: object) -> None:
        self._worker.close()

    @property
    def specs(self) -> list[Spec]:
        if self._options.kernels_file:
            return self._worker.specs
        return [kernel.spec for kernel in registry.builtin().values()]

    @property
    def loaded(self) -> dict[str, Any]:
        """The whole stack, as the worker found it."""
        return self._stack.record(self._options.device, self._worker.versions)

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
        request = {"thorough": thorough, "torch_varies": self._stack.torch_varies, "effort": effort}
        slow = [case for case in cases if self._starts_slowly(case)]
        # Neighbours share inputs and references.
        order = sorted(
            enumerate(cases), key=lambda c: (c[1] in slow, c[1].problem, c[1].spec.operand_format)
        )
        measurements = {}
        # Kernels with a slow set-up do it in a second worker, while the first times the others.
        with Worker(self._stack, self._options) as second, processes.thread_pool(1) as pool:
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
                        worker, case, time_compile=case.key in time_compiles, **request
                    )
                    measurements[index] = _completed(case, reply, stack)
                    progress.step(case.name)
        return [measurements[index] for index in range(len(cases))]

    def probe(self, specs: Sequence[Spec], index_limit: int | None) -> dict[str, Outcome]:
        """Each kernel's outcome on the probes that do not depend on the timed shapes."""
        outcomes = {}

        def ask(worker: Worker, spec: Spec) -> None:
            outcomes[spec.name] = Outcome(**worker.ask("probe", spec.name, index_limit=index_limit))

        # Users' kernels may share files or state, and the largest probe needs the whole device.
        if self._arch and not index_limit and ahead.worker_count(len(specs), self._options) > 1:
            ahead.in_workers("Probing", specs, ask, self._stack, self._options)
        else:
            with Progress("Probing", len(specs)) as progress:
                for spec in specs:
                    ask(self._worker, spec)
                    progress.step(spec.name)
        return outcomes

    def compile(self, cases: Sequence[Case]) -> None:
        if self._arch:
            runnable = [c for c in cases if not c.spec.why_not(c.problem.shape, "cuda")]
            ahead.build_all(ahead.builds_for(runnable, self._stack, self._arch))
            ahead.warm(runnable, self._stack, self._options, self.loaded)

    def _starts_slowly(self, case: Case) -> bool:
        return bool(self._arch and registry.builtin()[case.spec.name].preload)

    def _ask(self, worker: Worker, case: Case, **request: Any) -> dict[str, Any]:
        if reason := case.spec.why_not(case.problem.shape, self._options.device):
            return vars(Outcome("skipped", reason))
        if self._arch and (failure := ahead.build_failure(case, self._stack, self._arch)):
            return vars(failure)
        problem = str(case.problem)
        return worker.ask("measure", case.spec.name, tile=case.tile, problem=problem, **request)


def _completed(case: Case, reply: dict[str, Any], stack: dict[str, Any]) -> Measurement:
    now = datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="seconds")
    ours = {"fingerprint": case.spec.fingerprint, "stack": stack, "measured_at": now}
    return Measurement.from_json(vars(Measurement.of(case)) | reply | ours)
