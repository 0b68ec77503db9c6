"""The command that records a program's products."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gemmbench.cli.options import EXIT_CODES, add_command
from gemmbench.support.errors import UsageError
from gemmbench.support.progress import say

if TYPE_CHECKING:
    from gemmbench.workflows.request import Request

_EXAMPLE = "gemmbench capture -o step.json -- python train.py"


def add_commands(commands: Any) -> None:
    parser = add_command(
        commands, "capture", _capture, "record the products that a PyTorch program runs"
    )
    parser.usage = "gemmbench capture [-o FILE] -- COMMAND ..."
    parser.epilog = "exit codes: 0 recorded, 1 the program failed, 2 a wrong call, 3 no product"
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("workload.json"),
        metavar="FILE",
        help="where the workload goes (default workload.json)",
    )
    parser.add_argument(
        "program", nargs=argparse.REMAINDER, metavar="COMMAND", help="such as: python train.py"
    )


def _capture(arguments: argparse.Namespace, request: "Request") -> int:
    from gemmbench.workflows.capture import capture
    from gemmbench.workloads.summary import summary

    command = arguments.program[1:] if arguments.program[:1] == ["--"] else arguments.program
    if not command:
        raise UsageError(f"capture needs a program to run, as in: {_EXAMPLE}")
    result = capture(command, arguments.output)
    counts, *details = summary(result.workload)
    if result.workload.products:
        sources = f" from {result.processes} processes" if result.processes > 1 else ""
        headline = f"wrote {arguments.output}{sources}: {counts}"
    else:
        headline = f"{arguments.output} was not written: {result.why_empty}."
    # On stderr, since stdout is the program's.
    say("\n".join([f"gemmbench: {headline}", *details]))
    if result.interrupted_by:
        return 128 + result.interrupted_by
    if result.failed:
        return EXIT_CODES["fail"]
    return 0 if result.workload.products else EXIT_CODES["inconclusive"]
