"""The commands that record and show history."""

import argparse
from typing import TYPE_CHECKING, Any

from gemmbench.cli.options import MEASURING, RANGE, add_command

if TYPE_CHECKING:
    from gemmbench.commands.request import Request


def add_commands(commands: Any) -> None:
    track = add_command(
        commands,
        "track",
        _track,
        "measure a range of releases, show what changed, and build the site",
        *MEASURING,
        "--repo",
        "--build",
        "--results",
        "-o",
    )
    track.add_argument(
        "range",
        nargs="?",
        metavar="RANGE",
        help=f"{RANGE} (default: CUTLASS on a GPU, numpy on a CPU)",
    )
    track.add_argument("--fresh", action="store_true", help="measure again what is already stored")

    add_command(
        commands, "publish", _publish, "build the site from the stored results", "--results", "-o"
    )


def _track(arguments: argparse.Namespace, request: "Request") -> int:
    from gemmbench.commands.track import track

    return track(
        request, arguments.range, arguments.results, arguments.output, fresh=arguments.fresh
    )


def _publish(arguments: argparse.Namespace, request: "Request") -> int:
    from gemmbench.commands.publish import publish

    return publish(arguments.results, arguments.output)
