"""The command line's grammar."""

import argparse
import math
import re
from collections.abc import Sequence
from pathlib import Path

from gemmbench import __version__

_EXIT_CODES = "exit codes: 0 passed or recorded, 1 a fault, 2 a wrong call, 3 inconclusive"
_RANGE = "a range such as cutlass-3.5.1..cutlass-4.2.0, a release, a line, or several with commas"


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive number of seconds")
    return seconds


def _architecture(text: str) -> int:
    if not (match := re.fullmatch(r"(?:sm_?)?([0-9]{2,3})a?", text.replace(".", ""))):
        raise argparse.ArgumentTypeError(f"{text!r} is not an architecture, such as sm90")
    return int(match[1])


_OPTIONS: dict[str, dict[str, object]] = {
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
        "metavar": "MxNxK|FILE",
        "help": "shapes, or a file with one on each line",
    },
    "--device": {"choices": ("cpu", "cuda"), "help": "by default the GPU, if there is one"},
    "--timeout": {
        "type": _seconds,
        "metavar": "SECONDS",
        "help": "for one call of a kernel, compiling aside (default 30)",
    },
    "--json": {"type": Path, "metavar": "FILE", "help": "also write the result as JSON"},
    "--point": {
        "action": "append",
        "metavar": "RELEASE",
        "help": "put this release, such as cutlass-3.7.0, in front of what is installed",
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
_MEASURING = ("-k", "--kernels", "--shapes", "--device", "--timeout", "--json")


def parse(words: Sequence[str]) -> argparse.Namespace:
    """`--shapes 1x2x3 4x5x6` is a list, but a range after it is still the range."""
    spread: list[str] = []
    for word in words:
        if spread[-2:-1] == ["--shapes"] and re.match(r"[0-9]+[xX×]", word):
            spread.append("--shapes")
        spread.append(word)
    return _make_parser().parse_args(spread)


def _make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="gemmbench",
        description="Track the speed and accuracy of matrix multiplies across library releases.",
        epilog=_EXIT_CODES,
    )
    parser.add_argument("--version", action="version", version=f"gemmbench {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, *options: str) -> argparse.ArgumentParser:
        # No abbreviations: a later option must not break a script that used one.
        sub = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        for option in options:
            sub.add_argument(option, **_OPTIONS[option])  # type: ignore[arg-type]
        return sub

    track = command(
        "track",
        "measure a range of releases, show what changed, and build the site",
        *_MEASURING,
        "--results",
        "-o",
    )
    track.add_argument(
        "range",
        nargs="?",
        metavar="RANGE",
        help=f"{_RANGE} (default: CUTLASS on a GPU, numpy on a CPU)",
    )
    track.add_argument("--fresh", action="store_true", help="measure again what is already stored")

    check = command(
        "check", "judge whether each kernel is as accurate as it claims", *_MEASURING, "--point"
    )
    check.add_argument("--seed", type=int, default=0, help="for the inputs (default 0)")
    check.add_argument(
        "--huge", action="store_true", help="also probe past 2³¹ elements, which takes up to 35 GB"
    )

    command("publish", "build the site from the stored results", "--results", "-o")
    command(
        "list",
        "list the cases, and which would run here",
        "-k",
        "--kernels",
        "--shapes",
        "--device",
    )

    prepare = command(
        "prepare", "fetch and compile a range, for a host with no network", "-k", "--shapes"
    )
    prepare.add_argument("range", metavar="RANGE", help=_RANGE)
    prepare.add_argument("--arch", type=_architecture, help="the host's GPU, such as sm90")
    prepare.add_argument("--python", metavar="X.Y", help="the host's Python, if it is not this one")

    command("speed", "time the tuned kernels beside cuBLAS", "-k", "--timeout", "--json", "--point")
    tune = command(
        "tune",
        "search for faster tiles for the built-in kernels",
        "-k",
        "--shapes",
        "--timeout",
        "--json",
        "--point",
    )
    tune.add_argument("--write", action="store_true", help="put the winners in the table")
    return parser
