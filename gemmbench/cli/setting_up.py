"""The commands that measure nothing."""

import argparse
import re
from typing import TYPE_CHECKING, Any

from gemmbench.cli.options import RANGE, SHAPES, add_command

if TYPE_CHECKING:
    from gemmbench.commands.request import Request


def add_commands(commands: Any) -> None:
    add_command(
        commands,
        "list",
        _list,
        "list the cases, and which would run here",
        "-k",
        "--kernels",
        *SHAPES,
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


def _architecture(text: str) -> int:
    if not (match := re.fullmatch(r"(?:sm_?)?([0-9]{2,3})a?", text.replace(".", ""))):
        raise argparse.ArgumentTypeError(f"{text!r} is not an architecture, such as sm90")
    return int(match[1])


def _list(arguments: argparse.Namespace, request: "Request") -> int:
    from gemmbench.commands.prepare import list_cases

    return list_cases(request)


def _prepare(arguments: argparse.Namespace, request: "Request") -> int:
    from gemmbench.commands.prepare import prepare

    return prepare(request, arguments.range, arguments.arch, arguments.python)
