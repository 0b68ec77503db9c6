"""Measuring cases on a stack. Every command goes through here."""

import contextlib
import datetime
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar, cast

from gemmbench import formats
from gemmbench.backends import registry
from gemmbench.formats.base.narrow_sums import NarrowSums
from gemmbench.model.config import Config
from gemmbench.model.measurement import (
    UNTIMED_FAULTS,
    Case,
    Exported,
    Measurement,
    Observed,
    Outcome,
    with_probes,
)
from gemmbench.model.replay import ReplaySpec
from gemmbench.model.spec import Spec
from gemmbench.stacks.builds import Build
from gemmbench.stacks.machine import find_gpu
from gemmbench.stacks.stack import Stack
from gemmbench.support import processes
from gemmbench.support.progress import Progress
from gemmbench.worker import precompile, protocol
from gemmbench.worker.client import Options, Worker
from gemmbench.worker.order import in_order
from gemmbench.worker.passed_probes import PassedProbes
from gemmbench.worker.protocol import Introduction, Request, Target

_Reply = TypeVar("_Reply", bound=Outcome)
_Job = TypeVar("_Job")
_M = TypeVar("_M", bound=Measurement)
Probes = Mapping[str, Outcome]  # by kernel


class Runner:
    def __init__(self, stack: Stack, options: Options) -> None:
        self.stack, self.options = stack, options
        self._worker = Worker(stack, options)
        self._spares: list[Worker] = []
        self._probed: dict[str, Outcome] = {}
        gpu = find_gpu() if options.device == "cuda" else None
        # Only built-in kernels say ahead of time what they will compile.
        self._arch = gpu.arch if gpu and not options.kernels_file else None

    def __enter__(self) -> "Runner":
        self.launch()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        precompile.close_all([self._worker, *self._spares])

    def launch(self) -> None:
        self._worker.launch()

    def start_spares(self, count: int) -> None:
        """They share compiling and probes, and a restart need not wait for torch to be imported."""
        for _ in range(count - len(self._spares)):
            self._spares.append(Worker(self.stack, self.options))
            self._spares[-1].launch()

    def most_jobs(self, cases: Sequence[Case]) -> int:
        """How many workers the compiling and the probes of these cases can keep busy."""
        specs = {_probed_as(case.spec): case.spec for case in cases if not self._why_not(case)}
        return sum(max(1, precompile.layout_parts(spec)) for spec in specs.values())

    def wait_for_spares(self) -> None:
        """So that none is still loading while a case is timed."""
        for spare in self._spares:
            spare.introduction  # noqa: B018

    def preload(self, cases: Iterable[Case]) -> None:
        """Does a kernel's slow set-up in the worker and all its spares at once."""
        if slow := next(filter(self._starts_slowly, cases), None):
            workers, target = [self._worker, *self._spares], Target(slow.spec.name)
            with processes.thread_pool(len(workers)) as pool:
                list(pool.map(lambda worker: worker.ask(target, protocol.Preload()), workers))

    @property
    def has_a_spare(self) -> bool:
        return bool(self._spares)

    def restart(self) -> None:
        self._worker.close()
        self._worker = self._spares.pop() if self._spares else self._worker
        self.launch()

    def on_one_core(self) -> contextlib.AbstractContextManager[None]:
        return self._worker.on_one_core()

    @property
    def tainted(self) -> bool:
        return self._worker.tainted

    def in_order(self, jobs: Iterable[_Job], case_of: Callable[[_Job], Case]) -> Iterator[_Job]:
        return in_order(jobs, case_of, lambda: self.tainted)

    @property
    def introduction(self) -> Introduction:
        return self._worker.introduction

    @property
    def specs(self) -> list[Spec]:
        if self.options.kernels_file:
            return self.introduction.specs
        return [kernel.spec for kernel in registry.builtin().values()]

    @property
    def loaded(self) -> dict[str, Any]:
        """The whole stack, as the worker found it."""
        return self.stack.record(self.options.device, self.introduction.versions)

    def probe_and_measure(
        self,
        cases: Sequence[Case],
        *,
        title: str = "Measuring",
        time_compiles: Container[tuple[str, str, str]] = (),
        index_limit: int | None = None,
    ) -> list[Measurement]:
        """The whole judge, and then the timer. One measurement for each case, in order."""
        precompile.build_all(self.builds(cases))
        if self._arch and not index_limit:  # now, so that they start while the first worker does
            self.start_spares(precompile.worker_count(self.most_jobs(cases), self.options) - 1)
        self.warm_all(cases, probed=True)
        probes = self.probe_cases(cases, index_limit, recall=False)
        precompile.close_all(self._spares)  # the largest cases need their memory
        self._spares = []
        measured = self.measure(cases, title=title, probes=probes, time_compiles=time_compiles)
        return [self._with_probes(measurement, probes) for measurement in measured]

    def measure(
        self,
        cases: Sequence[Case],
        *,
        title: str = "Measuring",
        probes: Probes | None = None,
        time_compiles: Container[tuple[str, str, str]] = (),
        effort: int = 1,
    ) -> list[Measurement]:
        """One measurement for each case, in the order given. Without `probes`, judged lightly."""

        def measured(worker: Worker, case: Case) -> Measurement:
            probed = (probes or {}).get(case.spec.name, Outcome())
            request = protocol.Measure(
                case.problem,
                thorough=probes is not None and not self.options.quick,
                torch_varies=self.stack.torch_varies,
                effort=0 if probed.fault in UNTIMED_FAULTS else effort,
                time_compile=case.key in time_compiles,
            )
            return replace(self._measurement(worker, case, request, probed), stack=stack)

        def take(worker: Worker, *, slow: bool) -> None:
            own = (index for index, case in enumerate(cases) if self._starts_slowly(case) == slow)
            for index in in_order(own, cases.__getitem__, lambda: worker.tainted):
                measurements[index] = measured(worker, cases[index])
                progress.step(cases[index].name)

        measurements: dict[int, Measurement] = {}
        # Kernels with a slow set-up do it in a second worker, while the first times the others.
        with Worker(self.stack, self.options) as second, processes.thread_pool(1) as pool:
            if slow := next(filter(self._starts_slowly, cases), None):
                second.launch()
                preloading = pool.submit(second.ask, Target(slow.spec.name), protocol.Preload())
            if probes is None:  # or else that was done for them
                self.compile(cases, probed=False)
            stack = self.loaded
            with Progress(title, len(cases)) as progress:
                take(self._worker, slow=False)
                if slow:
                    preloading.result()
                    take(second, slow=True)
        return [measurements[index] for index in range(len(cases))]

    def survey(self, case: Case) -> Measurement:
        """A quick time for the case's tile, which is barely judged."""
        return self._measurement(self._worker, case, protocol.Survey(case.problem), Outcome())

    def judge(self, case: Case, probes: Probes, config: Config | None = None) -> Observed:
        """`check`'s judge on one case, untimed. What the case itself shows comes before a probe."""
        request = protocol.Judge(case.problem, thorough=not self.options.quick)
        probed = probes.get(case.spec.name, Outcome())
        observed = self._measurement(self._worker, case, request, probed, config)
        return observed if observed.status == "fail" else self._with_probes(observed, probes)

    def probe_cases(
        self,
        cases: Sequence[Case],
        index_limit: int | None = None,
        *,
        recall: bool = True,
        config: Config | None = None,
    ) -> Probes:
        """Each kernel's outcome on the probes. With `recall`, an earlier pass stands."""
        by_kernel: dict[str, list[Case]] = {}
        for case in cases:
            # One that is wrong on purpose would only fail them.
            if not (self._why_not(case) or case.spec.expected_wrong):
                by_kernel.setdefault(_probed_as(case.spec), []).append(case)
        passed = PassedProbes(self.stack, self.options.device, self.loaded, self.options)
        questions = {}
        self._probed = outcomes = {}
        for name, own in by_kernel.items():
            first, request = self._probe_of(own, index_limit)
            questions[name] = first, request, (own[0].spec, own[0].tile, config, index_limit)
            if recall and (outcome := passed.recall(questions[name][2], request.timed)):
                outcomes[name] = outcome

        def ask(worker: Worker, name: str) -> None:
            case, request, question = questions[name]
            probed = self._ask(worker, case, request, config)
            passed.remember(question, probed)
            outcomes[name] = Outcome(**probed.outcome)

        names = [name for name in questions if name not in outcomes]
        longest_first = sorted(names, key=lambda name: not self._probes_slowly(questions[name][0]))
        # The largest probe needs the whole device.
        if index_limit or not self._shared_out("Probing", longest_first, ask):
            with Progress("Probing", len(names)) as progress:
                for name in names:
                    ask(self._worker, name)
                    progress.step(name)
        return {case.spec.name: outcomes[name] for name, own in by_kernel.items() for case in own}

    def probe_each(self, groups: Sequence[Sequence[Case]]) -> list[Outcome]:
        """The probes for each group of cases that share a kernel and a tile, on all cores."""
        outcomes: dict[int, Outcome] = {}

        def ask(worker: Worker, index: int) -> None:
            case, request = self._probe_of(groups[index])
            outcomes[index] = Outcome(**self._ask(worker, case, request).outcome)

        if not self._shared_out("Probing", range(len(groups)), ask):
            precompile.in_workers("Probing", range(len(groups)), ask, [self._worker])
        return [outcomes[index] for index in range(len(groups))]

    def _probe_of(
        self, cases: Sequence[Case], index_limit: int | None = None
    ) -> tuple[Case, protocol.Probe]:
        shapes = tuple(dict.fromkeys(case.problem.shape for case in cases))
        # The probes start from the kernel's declared layouts, whichever a case has.
        first = cases[0]._replace(problem=cases[0].problem._replace(layouts=""))
        return first, protocol.Probe(shapes, index_limit, self.options.quick)

    def probed(self, case: Case) -> Outcome | None:
        """What the last `probe_cases` found of its kernel, even if that was cut short."""
        if self._why_not(case) or case.spec.expected_wrong:
            return None
        return self._probed.get(_probed_as(case.spec))

    def warm(self, case: Case) -> Outcome:
        """Calls the kernel once, so that it compiles."""
        return self.ask(case, protocol.Warm(case.problem))

    def export(
        self, case: Case, path: Path, *, packed: bool, wrong: bool, shrink: bool
    ) -> Exported:
        """Saves inputs for a reproducer: if the kernel is `wrong`, the first that show it."""
        return self.ask(case, protocol.Export(case.problem, str(path), packed, wrong, shrink))

    def ask(self, case: Case, request: Request[_Reply]) -> _Reply:
        return self._ask(self._worker, case, request)

    def compile(self, cases: Sequence[Case], *, probed: bool = True) -> None:
        """With `probed`, also the tiles that only the probes' sizes reach."""
        precompile.build_all(self.builds(cases, probed=probed))
        self.warm_all(cases, probed=probed)

    def builds(self, cases: Sequence[Case], *, probed: bool = True) -> list[Build]:
        """What nvcc has yet to build."""
        if not self._arch:
            return []
        runnable = [case for case in cases if not self._why_not(case)]
        return precompile.builds_for(runnable, self.stack, self._arch, probed=probed)

    def warm_all(self, cases: Sequence[Case], *, probed: bool) -> None:
        """Has kernels that compile when first called do so, in several workers at once."""
        if self._arch:
            runnable = (case for case in cases if not self._why_not(case))
            probed = probed and not self.options.quick
            cold = precompile.cold_warm_ups(runnable, self.loaded, probed=probed)
            self._shared_out("Compiling", cold, precompile.warm)

    def _shared_out(
        self, title: str, jobs: Sequence[_Job], do: Callable[[Worker, _Job], None]
    ) -> bool:
        """False, with nothing done, if one worker would do it all, as for users' kernels."""
        if self._spares:
            precompile.in_workers(title, jobs, do, [self._worker, *self._spares])
        elif self._arch and precompile.worker_count(len(jobs), self.options) > 1:
            with precompile.workers_for(len(jobs), self.stack, self.options) as workers:
                precompile.in_workers(title, jobs, do, workers)
        else:
            return False
        return True

    def _with_probes(self, measurement: _M, probes: Probes) -> _M:
        probed = probes.get(measurement.kernel, Outcome())
        return with_probes(measurement, probed, quick=self.options.quick)

    def _measurement(
        self,
        worker: Worker,
        case: Case,
        request: Request[_M],
        probed: Outcome,
        config: Config | None = None,
    ) -> _M:
        # Each crash costs a worker, and each hang a timeout, so one is enough for a kernel.
        if probed.status == "crashed" and not self._why_not(case):
            reply = cast(_M, request.reply(**probed.outcome))
        else:
            reply = self._ask(worker, case, request, config, confirm=not probed.wrong)
        now = datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="seconds")
        narrowing = _narrowing(case) if reply.errors else 0.0
        return replace(reply.as_of(case), measured_at=now, narrowing=narrowing)

    def _ask(
        self,
        worker: Worker,
        case: Case,
        request: Request[_Reply],
        config: Config | None = None,
        *,
        confirm: bool = True,
    ) -> _Reply:
        if reason := self._why_not(case):
            return cast(_Reply, request.reply("skipped", reason))
        builds = self._arch and not isinstance(request, protocol.Sample)
        if builds and (failure := precompile.build_failure(case, self.stack, self._arch or 0)):
            return cast(_Reply, request.reply(**failure.outcome))
        target = Target.of(case, config)
        return worker.ask(target, request, confirm=confirm and not case.spec.expected_wrong)

    def _why_not(self, case: Case) -> str | None:
        return case.why_not(self.options.device)

    def _probes_slowly(self, case: Case) -> bool:
        return self._starts_slowly(case) or not case.spec.contiguous

    def _starts_slowly(self, case: Case) -> bool:
        kernel = registry.builtin().get(case.spec.name) if self._arch else None
        return bool(kernel and kernel.preload)


def _probed_as(spec: Spec) -> str:
    return spec.probed_as if isinstance(spec, ReplaySpec) else spec.name


def _narrowing(case: Case) -> float:
    accumulator = formats.of(case.spec).accumulator
    return accumulator.narrowing(case.problem.shape.k) if isinstance(accumulator, NarrowSums) else 0
