"""The commands for work on the built-in kernels."""

import argparse
from typing import TYPE_CHECKING, Any

from gemmbench.cli.options import EXIT_CODES, add_command
from gemmbench.support.files import write_json

if TYPE_CHECKING:
    from gemmbench.workflows.request import Request


def add_commands(commands: Any) -> None:
    speed = add_command(
        commands,
        "speed",
        _speed,
        "time the tuned kernels beside torch's",
        "-k",
        "--shapes",
        "--timeout",
        "--json",
        "--point",
    )
    speed.add_argument(
        "--seed",
        dest="sample_seed",
        type=int,
        default=0,
        metavar="N",
        help="draws the random shapes (default 0). Use one that no search has used",
    )
    tune = add_command(
        commands,
        "tune",
        _tune,
        "search for faster tiles for the built-in kernels",
        "-k",
        "--shapes",
        "--timeout",
        "--json",
        "--point",
    )
    tune.add_argument(
        "--seed",
        dest="sample_seeds",
        type=int,
        action="append",
        metavar="N",
        help="draws the random shapes on which rules are fitted (default 1); may be repeated",
    )
    tune.add_argument("--write", action="store_true", help="put the winners in the table")


def _speed(arguments: argparse.Namespace, request: "Request") -> int:
    from gemmbench.report import speed as report
    from gemmbench.workflows.speed import speed

    result = speed(request, arguments.sample_seed)
    print(report.for_terminal(result))
    if arguments.json:
        write_json(arguments.json, report.as_json(result))
    return EXIT_CODES[result.verdict]


def _tune(arguments: argparse.Namespace, request: "Request") -> int:
    from gemmbench.report import tune as report
    from gemmbench.verdicts.tuning import any_timed
    from gemmbench.workflows.tune import tune, write_winners

    searches = tune(request, arguments.sample_seeds or [1])
    print(report.for_terminal(searches))
    if arguments.json:
        write_json(arguments.json, report.as_json(searches))
    if arguments.write:
        path = write_winners(searches)
        print(f"Wrote {path}. Each kernel whose tiles changed starts a new curve.")
    return 0 if any_timed(searches) else EXIT_CODES["inconclusive"]
