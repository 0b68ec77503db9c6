"""What `compare` and `bisect` take from the suite in this folder, if there is one."""

import atexit
import shutil
import tempfile
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from gemmbench.model.measurement import Case
from gemmbench.model.replay import Coverage, ReplaySpec
from gemmbench.model.spec import Spec
from gemmbench.stacks.catalog import Catalog
from gemmbench.support.progress import say
from gemmbench.workflows.config import Config, holds_a_suite, load_config
from gemmbench.workflows.named_packages import packages_named
from gemmbench.workflows.project import Project
from gemmbench.workflows.request import Request
from gemmbench.workflows.suites import DeclaredSuite, load_suites


@dataclass(frozen=True)
class Context:
    request: Request
    catalog: Catalog
    suite: DeclaredSuite | None = None
    only: tuple[Case, ...] = ()  # exactly these, in place of what the request chooses
    config: Config | None = None  # of this folder's suite, for what it has accepted

    def cases(self, specs: list[Spec], device: str) -> list[Case]:
        """`specs` are the kernels as the workers declared them."""
        if self.only:
            by_name = {spec.name: spec for spec in specs}
            return [
                case._replace(spec=by_name.get(case.spec.name, case.spec))
                for case in self.only
                if case.spec.name in by_name or isinstance(case.spec, ReplaySpec)
            ]
        cases = self._request_on(device).cases(specs)
        # The known cases show traps, and some take a minute to set up, so they run only by name.
        asked = self.request.kernels_file or self.request.match
        return [case for case in cases if asked or not case.spec.shapes]

    def coverage(self, specs: list[Spec], device: str) -> Coverage:
        return self._request_on(device).coverage(specs)

    def _request_on(self, device: str) -> Request:
        """With the suite's shapes and workload, where the command gave none."""
        request = replace(self.request, device=device)
        if self.suite is None:
            return request
        problems = request.problems or self.suite.problems.get(device, ())
        return replace(request, problems=problems, workload=self.suite.workloads.get(device))


def context_of(request: Request) -> Context:
    config, suite = load_config() if holds_a_suite() else None, None
    if config and not (request.kernels_file or request.workload):
        suite = _suite_for(config, request)
        request = replace(request, kernels_file=suite.kernels_file if suite else None)
    return Context(request, scratch_catalog(config, request), suite, config=config)


def _suite_for(config: Config, request: Request) -> DeclaredSuite | None:
    """The sides list its kernels themselves, since the file may import only at their commits."""
    suites = load_suites(config.benchmark_dir, lambda file: []) if config.benchmark_dir else []
    if len(suites) < 2:
        return next((s.on_any_device() if request.device else s for s in suites), None)
    suites = Project(config, Request(device=request.device)).suites
    # A -k that names only a shape of --shapes matches no suite's own cases.
    chosen = next((s for s in suites if _has_a_match(s, request.match)), suites[0])
    if not request.match:
        say(f"This folder has {len(suites)} suites, and only one is taken. -k chooses another.")
    return chosen


def scratch_catalog(config: Config | None, request: Request) -> Catalog:
    """A verdict writes nothing in the results folder, so its list of releases is used as a copy."""
    scratch = Path(tempfile.mkdtemp(prefix="gemmbench-"))
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    if config and (releases := config.results / "releases.jsonl").is_file():
        shutil.copy(releases, scratch)
    named = partial(packages_named, config, request.kernels_file)
    catalog = Catalog(scratch, config.values if config else None, named, request.device)
    catalog.choose(request.repo, request.build)
    return catalog


def _has_a_match(suite: DeclaredSuite, texts: tuple[str, ...]) -> bool:
    """Whether each -k finds a case here, by what it has before any slash: --shapes may differ."""
    names = [case.name for device in ("cpu", "cuda") for case in suite.cases(device)]
    return bool(names) and all(any(t.partition("/")[0] in name for name in names) for t in texts)
