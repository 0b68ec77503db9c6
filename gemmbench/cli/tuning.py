"""The commands for work on the built-in kernels."""

import argparse
from typing import TYPE_CHECKING, Any

from gemmbench.cli.options import add_command

if TYPE_CHECKING:
    from gemmbench.workflows.request import Request


def add_commands(commands: Any) -> None:
    add_command(
        commands,
        "speed",
        _speed,
        "time the tuned kernels beside cuBLAS",
        "-k",
        "--timeout",
        "--json",
        "--point",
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
    tune.add_argument("--write", action="store_true", help="put the winners in the table")


def _speed(arguments: argparse.Namespace, request: "Request") -> int:
    from gemmbench.workflows.speed import speed

    return speed(request)


def _tune(arguments: argparse.Namespace, request: "Request") -> int:
    from gemmbench.workflows.tune import tune

    return tune(request, write=arguments.write)
