"""The commands that give a verdict now, from any folder."""

import argparse
from typing import TYPE_CHECKING, Any

from gemmbench.cli.options import MEASURING, add_command

if TYPE_CHECKING:
    from gemmbench.commands.request import Request


def add_commands(commands: Any) -> None:
    check = add_command(
        commands,
        "check",
        _check,
        "judge whether each kernel is as accurate as it claims",
        *MEASURING,
        "--point",
    )
    check.add_argument("--seed", type=int, default=0, help="for the inputs (default 0)")
    check.add_argument(
        "--huge", action="store_true", help="also probe past 2³¹ elements, which takes up to 35 GB"
    )


def _check(arguments: argparse.Namespace, request: "Request") -> int:
    from gemmbench.commands.check import check

    return check(request, huge=arguments.huge)
