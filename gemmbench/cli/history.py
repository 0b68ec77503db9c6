"""The commands that record and show history."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gemmbench.cli.options import MEASURING, RANGE, add_command, seconds

if TYPE_CHECKING:
    from gemmbench.workflows.jobs.points import Pools
    from gemmbench.workflows.request import Request


def add_commands(commands: Any) -> None:
    track = add_command(
        commands,
        "track",
        _track,
        "measure a range of releases or commits, show what changed, and build the site",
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
    _add_spreading(track)

    nightly = add_command(
        commands,
        "nightly",
        _nightly,
        "measure what is new, confirm and bisect findings, commit the results, and build the site",
        *(*MEASURING, "--results", "-o"),
    )
    nightly.add_argument(
        "range", nargs="?", metavar="RANGE", help="what to follow, in place of the suite's lines"
    )
    nightly.add_argument(
        "--budget",
        type=_minutes,
        default=120,
        metavar="MINUTES",
        help="for measuring, confirming and bisecting (default 120)",
    )
    nightly.add_argument(
        "--summary",
        type=Path,
        metavar="FILE",
        help="add a Markdown summary to this file (default $GITHUB_STEP_SUMMARY)",
    )
    nightly.add_argument("--no-commit", action="store_true", help="leave the results uncommitted")
    _add_spreading(nightly)

    add_command(
        commands, "publish", _publish, "build the site from the stored results", "--results", "-o"
    )


def _minutes(text: str) -> float:
    try:
        return seconds(text)
    except argparse.ArgumentTypeError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive number of minutes") from None


def _add_spreading(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--all-gpus", action="store_true", help="measure a point on each visible GPU at once"
    )
    parser.add_argument("--slurm", action="store_true", help="submit a Slurm job for each point")
    parser.add_argument(
        "--sbatch",
        action="append",
        metavar="NAME=VALUE",
        help="an option for those jobs, such as partition=gpu; may be repeated; implies --slurm",
    )


def _pools(arguments: argparse.Namespace) -> "Pools | None":
    from gemmbench.workflows.jobs.points import pools_for

    return pools_for(arguments.all_gpus, arguments.sbatch or ([] if arguments.slurm else None))


def _track(arguments: argparse.Namespace, request: "Request") -> int:
    from gemmbench.workflows.track import track

    return track(
        request,
        arguments.range,
        arguments.results,
        arguments.output,
        fresh=arguments.fresh,
        pools=_pools(arguments),
    )


def _nightly(arguments: argparse.Namespace, request: "Request") -> int:
    from gemmbench.workflows.nightly.command import nightly

    return nightly(
        *(request, arguments.range, arguments.results, arguments.output),
        minutes=arguments.budget,
        summary=arguments.summary,
        commit=not arguments.no_commit,
        pools=lambda: _pools(arguments),
    )


def _publish(arguments: argparse.Namespace, request: "Request") -> int:
    from gemmbench.workflows.publish import publish

    return publish(arguments.results, arguments.output)
