"""The options that several commands share."""

import argparse
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gemmbench.workflows.request import Request

Run = Callable[[argparse.Namespace, "Request"], int]
EXIT_CODES = {"pass": 0, "safe": 0, "fail": 1, "regressed": 1, "inconclusive": 3}  # by verdict
RANGE = "a range such as cutlass-3.5.1..cutlass-4.2.0, a release, a line, or several with commas"


def seconds(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive number of seconds")
    return value


def positive(text: str) -> int:
    if not re.fullmatch(r"\s*0*[1-9][0-9]{0,8}\s*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to 999999999")
    return int(text)


def _token_counts(text: str) -> list[int]:
    return [positive(part) for part in re.split(r"[,\s]+", text.strip(", "))]


_OPTIONS: dict[str, dict[str, Any]] = {
    "-k": {
        "dest": "match",
        "action": "append",
        "metavar": "TEXT",
        "help": "only cases whose name has TEXT; may be repeated",
    },
    "--kernels": {
        "type": Path,
        "metavar": "FILE",
        "help": "this file's kernels, not the built-in ones",
    },
    "--shapes": {
        "action": "append",
        "metavar": "MxNxK|FILE|MODEL",
        "help": "shapes, a list or CSV of them, a model's config.json or name, or a profiler trace",
    },
    "--workload": {
        "action": "append",
        "metavar": "FILE|MODEL",
        "help": "replay the products of a capture, a profiler trace, or a model's config or name",
    },
    "--train": {"action": "store_true", "help": "add the backward products of --workload's model"},
    "--tokens": {
        "action": "extend",
        "type": _token_counts,
        "metavar": "N,N",
        "help": "tokens in a model's forward pass (default 16,2048 on a GPU, and 16 on a CPU)",
    },
    "--tensor-parallel": {
        "type": positive,
        "metavar": "N",
        "help": "how many GPUs share each of a model's layers (default 1)",
    },
    "--device": {"choices": ("cpu", "cuda"), "help": "by default the GPU, if there is one"},
    "--timeout": {
        "type": seconds,
        "metavar": "SECONDS",
        "help": "for one call of a kernel, compiling aside (default 30)",
    },
    "--quick": {"action": "store_true", "help": "run fewer probes, and say which were left out"},
    "--json": {"type": Path, "metavar": "FILE", "help": "also write the result as JSON"},
    "--point": {
        "action": "append",
        "metavar": "RELEASE",
        "help": "put this release, such as cutlass-3.7.0, in front of what is installed",
    },
    "--repo": {"metavar": "PATH|URL", "help": "name revisions of this git repository"},
    "--build": {
        "metavar": "COMMAND",
        "help": "builds a commit: run in its tree, it installs into $GEMMBENCH_TARGET",
    },
    "--results": {
        "type": Path,
        "metavar": "DIR",
        "help": "where results are kept (default results)",
    },
    "-o": {
        "dest": "output",
        "type": Path,
        "default": Path("site"),
        "metavar": "DIR",
        "help": "where the site goes (default site)",
    },
}
SHAPES = ("--shapes", "--tokens", "--tensor-parallel")
WORKLOAD = ("--workload", "--train")
MEASURING = ("-k", "--kernels", *SHAPES, *WORKLOAD, "--device", "--timeout", "--quick", "--json")


def add_command(
    commands: Any, name: str, run: Run, summary: str, *options: str
) -> argparse.ArgumentParser:
    """`run` imports its command only when called, so that --help is instant."""
    # No abbreviations: a later option must not break a script that used one.
    parser: argparse.ArgumentParser = commands.add_parser(
        name, help=summary, description=summary, allow_abbrev=False
    )
    for option in options:
        parser.add_argument(option, **_OPTIONS[option])
    parser.set_defaults(run=run)
    return parser
