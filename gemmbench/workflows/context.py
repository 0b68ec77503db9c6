"""What `compare` and `bisect` take from the suite in this folder, if there is one."""

import atexit
import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from gemmbench.model.measurement import Case
from gemmbench.model.spec import Spec
from gemmbench.stacks.catalog import Catalog
from gemmbench.support.errors import UsageError
from gemmbench.workflows.cases import Tracked, matching
from gemmbench.workflows.request import Request


@dataclass(frozen=True)
class Context:
    request: Request
    catalog: Catalog
    suite: Tracked | None = None

    def cases(self, specs: list[Spec], device: str) -> list[Case]:
        if self.suite and not self.request.problems:
            cases = matching(self.suite.cases(device, specs), self.request.match)
        else:
            cases = replace(self.request, device=device).cases(specs)
        # The known cases show traps, and some take a minute to set up, so they run only by name.
        asked = self.request.kernels_file or self.request.match
        return [case for case in cases if asked or not case.spec.shapes]


def context_of(request: Request) -> Context:
    """Nothing is written in this folder, so the suite's list of releases is used as a copy."""
    config, suite, scratch = None, None, Path(tempfile.mkdtemp(prefix="gemmbench-"))
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    if _holds_a_suite():
        from gemmbench.asv_plugin import driver, session

        config = driver.load_config(None)
        if (releases := Path(config.results_dir, "releases.jsonl")).is_file():
            shutil.copy(releases, scratch)
        if not request.kernels_file:
            suites = session.for_config(config).suites
            # A -k that names only a shape of --shapes matches no suite's own cases.
            first = suites[0] if suites else None
            suite = next((s for s in suites if _has_a_match(s, request.match)), first)
            request = replace(request, kernels_file=suite.kernels_file if suite else None)
    catalog = Catalog(scratch, config and vars(config))
    catalog.choose(request.repo, request.build)
    return Context(request, catalog, suite)


def _holds_a_suite() -> bool:
    files = (Path(name) for name in ("asv.conf.json", "asv.conf.jsonc"))
    return any(file.is_file() and b"gemmbench.asv_plugin" in file.read_bytes() for file in files)


def _has_a_match(suite: Tracked, texts: tuple[str, ...]) -> bool:
    try:
        names = [text.partition("/")[0] for text in texts]
        return bool(matching([*suite.cases("cpu"), *suite.cases("cuda")], names))
    except UsageError:
        return False
