"""The commands that measure nothing."""

import argparse
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gemmbench.cli.options import EXIT_CODES, RANGE, SHAPES, WORKLOAD, add_command
from gemmbench.support.progress import say

if TYPE_CHECKING:
    from gemmbench.workflows.request import Request


def add_commands(commands: Any) -> None:
    init = add_command(commands, "init", _init, "start a suite for your own kernels and commits")
    init.add_argument(
        "folder", type=Path, metavar="DIR", help="in your repository, or a new folder"
    )

    add_command(commands, "doctor", _doctor, "say what can run here, and how to get the rest")

    add_command(
        commands,
        "list",
        _list,
        "list the cases, and which would run here",
        "-k",
        "--kernels",
        *SHAPES,
        *WORKLOAD,
        "--device",
    )

    prepare = add_command(
        commands,
        "prepare",
        _prepare,
        "fetch and compile a range, for a host with no network",
        "-k",
        *SHAPES,
    )
    prepare.add_argument("range", metavar="RANGE", help=RANGE)
    prepare.add_argument("--arch", type=_architecture, help="the host's GPU, such as sm90")
    prepare.add_argument("--python", metavar="X.Y", help="the host's Python, if it is not this one")

    _add_cache(commands)


def _add_cache(commands: Any) -> None:
    cache = add_command(commands, "cache", _list_cache, "list or prune what was fetched and built")
    cache.set_defaults(folders=[])
    actions = cache.add_subparsers(metavar="ACTION")
    listing = add_command(actions, "list", _list_cache, "show sizes and last uses (the default)")
    listing.add_argument("folders", nargs="*", metavar="FOLDER", help="show each entry of these")
    prune = add_command(actions, "prune", _prune_cache, "remove what has not been used lately")
    prune.add_argument("folders", nargs="*", metavar="FOLDER", help="only in these")
    prune.add_argument(
        "--older-than",
        type=_days,
        default=30,
        metavar="DAYS",
        help="since the last use (default 30); 0 removes everything",
    )
    prune.add_argument("--dry-run", action="store_true", help="only say what would go")


def _days(text: str) -> float:
    if not re.fullmatch(r"[0-9]{1,6}(\.[0-9]+)?d?", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of days")
    return float(text.removesuffix("d"))


def _architecture(text: str) -> int:
    if not (match := re.fullmatch(r"(?:sm_?)?([0-9]{2,3})a?", text.replace(".", ""))):
        raise argparse.ArgumentTypeError(f"{text!r} is not an architecture, such as sm90")
    return int(match[1])


def _init(arguments: argparse.Namespace, request: "Request") -> int:
    from gemmbench.report.setting_up import new_suite_text
    from gemmbench.workflows.init import init

    print(new_suite_text(init(arguments.folder)))
    return 0


def _doctor(arguments: argparse.Namespace, request: "Request") -> int:
    from gemmbench.report.doctor import for_terminal
    from gemmbench.workflows.doctor import doctor

    readiness = doctor()
    print(for_terminal(readiness))
    return 0 if readiness.can_measure else EXIT_CODES["inconclusive"]


def _list_cache(arguments: argparse.Namespace, request: "Request") -> int:
    from gemmbench.report.cache import usage_text
    from gemmbench.workflows.cache import cache_usage

    print(usage_text(cache_usage(arguments.folders)))
    return 0


def _prune_cache(arguments: argparse.Namespace, request: "Request") -> int:
    from gemmbench.model.cache_usage import CacheInUse
    from gemmbench.report.cache import in_use_text, pruned_text
    from gemmbench.workflows.cache import prune_cache

    result = prune_cache(arguments.folders, arguments.older_than, dry_run=arguments.dry_run)
    if isinstance(result, CacheInUse):
        say(f"gemmbench: {in_use_text(result)}")
        return EXIT_CODES["inconclusive"]
    print(pruned_text(result))
    return 0


def _list(arguments: argparse.Namespace, request: "Request") -> int:
    from gemmbench.report.setting_up import case_table
    from gemmbench.workflows.prepare import list_cases

    print(case_table(list_cases(request)))
    return 0


def _prepare(arguments: argparse.Namespace, request: "Request") -> int:
    from gemmbench.report.setting_up import preparation_text
    from gemmbench.workflows.prepare import prepare

    done = prepare(request, arguments.range, arguments.arch, arguments.python)
    print(preparation_text(done))
    if done.failed_builds:
        return EXIT_CODES["fail"]
    return EXIT_CODES["inconclusive"] if done.unavailable else 0
