"""The command line's grammar, gathered from each group of commands."""

import argparse
import re
from collections.abc import Sequence

from gemmbench import __version__
from gemmbench.cli import accepting, capturing, history, judging, setting_up, tuning

_EXIT_CODES = "exit codes: 0 passed or recorded, 1 a fault, 2 a wrong call, 3 inconclusive"
_GROUPS = (capturing, history, judging, accepting, setting_up, tuning)


def parse(words: Sequence[str]) -> argparse.Namespace:
    """`--shapes 1x2x3 4x5x6` is a list, but a range after it is still the range."""
    expanded: list[str] = []
    for word in words:
        is_ours = words[0] != "capture"  # whose other words are the captured program's
        if is_ours and expanded[-2:-1] == ["--shapes"] and re.match(r"[0-9]+[xX×]", word):
            expanded.append("--shapes")
        expanded.append(word)
    return _make_parser().parse_args(expanded)


def _make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="gemmbench",
        description="Track the speed and accuracy of matrix multiplies across library releases.",
        epilog=_EXIT_CODES,
    )
    parser.add_argument("--version", action="version", version=f"gemmbench {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for group in _GROUPS:
        group.add_commands(commands)
    return parser
