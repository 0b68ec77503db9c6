"""The places where asv has no plugin interface, and is patched. Each says what it mends."""

import functools
import itertools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import asv.commands.asv_profiling
import asv.commands.compare
import asv.commands.find
import asv.commands.publish
import asv.commands.rm
import asv.commands.run
import asv.commands.setup
import asv.config
import asv.machine
import asv.repo
import asv.results
import asv.util
from asv.benchmarks import Benchmarks
from asv.commands import Command
from asv.console import log

from gemmbench.asv_plugin import session
from gemmbench.asv_plugin.environment import machine_fields
from gemmbench.asv_plugin.explorer_scripts import mend_scripts
from gemmbench.asv_plugin.measuring import run_point
from gemmbench.asv_plugin.wrong_times import load_without_wrong_times
from gemmbench.model.point import Point
from gemmbench.stacks import lines
from gemmbench.stacks.stack import choose_device
from gemmbench.store.asv_benchmarks import SERIES
from gemmbench.store.asv_files import add_to_listing
from gemmbench.support.errors import BrokenStack, Unavailable, UsageError
from gemmbench.support.files import replacing


class HardwareMachine(asv.machine.Machine):
    """Named for the hardware, with no questions asked and nothing kept in the home folder."""

    def save(self, results_dir: str) -> None:
        """asv saves before it knows the line, and so the device."""

    def save_now(self, results_dir: str) -> None:
        super().save(results_dir)


@functools.cache
def install() -> None:
    for module in (asv.commands.run, asv.commands.find, asv.commands.asv_profiling):
        module.run_benchmarks = functools.partial(run_point, module.run_benchmarks)
    for command in asv.util.iter_subclasses(Command):
        if "run_from_conf_args" in vars(command):
            _wrap(command, "run_from_conf_args", _in_session, bound=True)
    _wrap(asv.machine.Machine, "load", _load_machine, bound=True)
    _wrap(asv.commands.compare.Compare, "run", _compare_on_one_machine, bound=True)
    _wrap(asv.commands.publish.Publish, "run", _publish_stored_lines, bound=True)
    _wrap(asv.results.Results, "load", load_without_wrong_times, bound=True)
    for getter, absent in {"value": math.nan, "stats": None, "samples": None}.items():
        _wrap(asv.results.Results, f"get_result_{getter}", functools.partial(_or_skipped, absent))
    _wrap(asv.commands.setup.Setup, "run_from_conf_args", _set_up, bound=True)
    _wrap(asv.commands.asv_profiling.Profile, "run", _profile_only_others, bound=True)
    _wrap(asv.commands.rm.Rm, "run", _say_what_stays, bound=True)
    _wrap(asv.util, "write_json", _write_whole)
    for module in (asv.util, asv.commands.compare):
        _wrap(module, "human_value", _in_few_digits)
    _wrap(Benchmarks, "save", _save_with_those_listed)


def _wrap(owner: Any, name: str, wrapper: Callable[..., Any], *, bound: bool = False) -> None:
    original = getattr(owner, name)

    def patched(*arguments: Any, **keywords: Any) -> Any:
        return wrapper(original, *arguments, **keywords)

    setattr(owner, name, staticmethod(patched) if bound else patched)


def _in_session(original: Callable[..., Any], conf: Any, *arguments: Any, **keywords: Any) -> Any:
    """asv does not tell a repository where the results are, and knows only its own errors."""
    session.begin(conf)
    try:
        return original(conf, *arguments, **keywords)
    except (UsageError, BrokenStack, Unavailable) as error:
        raise asv.util.UserError(str(error)) from None


def _load_machine(original: Any, machine_name: str | None = None, **_: Any) -> HardwareMachine:
    running, machine = session.current(), HardwareMachine()
    for name, value in machine_fields(choose_device(running.project.device)).items():
        setattr(machine, name, value)
    if machine_name not in (None, machine.machine, machine_fields("cpu")["machine"]):
        raise UsageError(f"Machines are named for their hardware, and this is {machine.machine}.")
    running.machine = machine
    return machine


def _compare_on_one_machine(original: Callable[..., Any], conf: Any, **options: Any) -> Any:
    """asv asks for --machine once there are two, even if only one has both releases."""
    if options.get("machine") is None:
        repo, results = asv.repo.get_repo(conf), Path(conf.results_dir)
        hashes = [repo.get_hash_from_name(options[end]) for end in ("hash_1", "hash_2")]
        first, second = ({p.parent.name for p in results.glob(f"*/{h[:8]}-*.json")} for h in hashes)
        point: Point = repo.point(hashes[0])
        both, here = first & second, session.current().project.place(point).machine
        if not both:
            raise UsageError("No machine has results for both releases. Measure them with asv run.")
        if here in both or len(both) == 1:
            options["machine"] = here if here in both else both.pop()
    return original(conf, **options)


def _publish_stored_lines(original: Callable[..., Any], conf: Any, **options: Any) -> Any:
    """asv drops results whose line is not among the configured branches."""
    results = Path(conf.results_dir)
    known = (point.line for point in sorted(session.current().project.catalog.releases.dates))
    names = dict.fromkeys([*lines.names(), *known])
    releases = [name for name in names if any(results.glob(f"*/{name}-[0-9]*.jsonl"))]
    commits = sorted({point.line for point in session.current().stored_commits.values()})
    conf.branches = list(dict.fromkeys([*conf.branches, *releases, *commits]))
    result = original(conf, **options)
    mend_scripts(Path(conf.html_dir))
    return result


def _or_skipped(
    absent: float | None, original: Callable[..., Any], results: Any, key: str, params: Any
) -> Any:
    """asv continuous reads every benchmark, but one with no figure on this device is not run."""
    if key in results.get_all_result_keys():
        return original(results, key, params)
    return [absent for _ in itertools.product(*params)]


def _set_up(original: Callable[..., Any], *arguments: Any) -> None:
    """asv would take the list of environments for an exit code, and fail."""
    original(*arguments)


def _profile_only_others(original: Callable[..., Any], conf: Any, **options: Any) -> Any:
    """A profile of one of ours would show only the reading of a stored figure."""
    if any(f".{series.method}" in options["benchmark"].replace("\\", "") for series in SERIES):
        raise UsageError(
            "gemmbench's benchmarks read what a worker measured, so asv has nothing to profile. "
            "Run gemmbench check --once under your profiler, which calls each kernel once."
        )
    return original(conf, **options)


def _say_what_stays(original: Callable[..., Any], *arguments: Any) -> None:
    """asv removes only its own files, which are written from gemmbench's."""
    original(*arguments)
    log.warning(
        "The site and its findings go by the .jsonl files beside asv's, and those stay. "
        "To forget a point, delete its file too."
    )


def _write_whole(original: Callable[..., Any], path: str, *arguments: Any, **keywords: Any) -> None:
    """A file that a kill cut short would stop asv's next run."""
    with replacing(Path(path)) as partial:
        original(str(partial), *arguments, **keywords)


def _in_few_digits(original: Callable[..., Any], value: Any, unit: str, **options: Any) -> Any:
    """asv prints all seventeen digits of a figure whose unit it does not know."""
    if isinstance(value, float) and unit not in ("seconds", "bytes"):
        value = float(f"{value:.4g}")
    return original(value, unit, **options)


def _save_with_those_listed(original: Callable[..., Any], benchmarks: Any) -> None:
    """asv would list only this run's benchmarks, and so hide what was tracked with --shapes."""
    add_to_listing(Path(benchmarks._conf.results_dir), benchmarks._all_benchmarks)
