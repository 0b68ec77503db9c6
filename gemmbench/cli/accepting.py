"""The command that records a deliberate change."""

import argparse
from typing import TYPE_CHECKING, Any

from gemmbench.cli.options import add_command

if TYPE_CHECKING:
    from gemmbench.workflows.request import Request


def add_commands(commands: Any) -> None:
    summary = "record a deliberate change in asv.conf.json, so that compare and nightly pass it"
    accept = add_command(commands, "accept", _accept, summary)
    accept.add_argument("ids", nargs="+", metavar="ID", help="from compare, nightly or the site")
    accept.add_argument("--why", required=True, metavar="TEXT", help="the reason")
    accept.add_argument(
        "--between",
        nargs=3,
        action="append",
        default=[],
        metavar=("NAME", "OLD", "NEW"),
        help="what was compared, as in the command that compare's Markdown gives",
    )


def _accept(arguments: argparse.Namespace, request: "Request") -> int:
    from gemmbench.report.accepting import accepted_text
    from gemmbench.workflows.accepted.command import accept

    between = {name: (old, new) for name, old, new in arguments.between}
    print(accepted_text(*accept(arguments.ids, arguments.why, between)))
    return 0
