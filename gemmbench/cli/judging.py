"""The commands that give a verdict now, from any folder."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gemmbench.cli.options import EXIT_CODES, MEASURING, SHAPES, WORKLOAD, add_command
from gemmbench.support.files import require_writable, write_json, write_output

if TYPE_CHECKING:
    from gemmbench.workflows.request import Request

_SIDE = (
    "installed, triton==3.1.0, a wheel, cutlass=PATH, another environment's Python, a revision, "
    "NAME=VALUE or +REQUIREMENT, or several of those with commas"
)


_REPEATED = (
    *("--repo", "--build", "--with", "--kernels", *SHAPES, *WORKLOAD),
    *("--device", "--timeout", "--quick", "--threshold"),
)


def _percent(text: str) -> float:
    try:
        value = float(text.removesuffix("%"))
    except ValueError:
        value = 0
    if not 0.1 <= value <= 1000:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a percentage from 0.1 to 1000, such as 5"
        )
    return value / 100


_THRESHOLD: dict[str, Any] = {
    "type": _percent,
    "metavar": "PERCENT",
    "help": "the least change in speed that counts (default 2 on a GPU, 10 to 25 on a CPU)",
}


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
        "--huge",
        action="store_true",
        help="also probe past 2³¹ elements, which takes 11 GB or more",
    )
    instead = check.add_mutually_exclusive_group()
    instead.add_argument(
        "--all-configs",
        action="store_true",
        help="judge every configuration of an autotuned or tiled kernel",
    )
    instead.add_argument(
        "--once",
        nargs="?",
        const="",
        metavar="LAYOUTS",
        help="only call each kernel once, with no guards, as compute-sanitizer needs",
    )

    compare = add_command(
        commands,
        "compare",
        _compare,
        "say whether going from one stack to another is safe",
        *MEASURING,
        "--repo",
        "--build",
    )
    compare.add_argument("old", metavar="OLD", help=_SIDE)
    compare.add_argument(
        "new", nargs="?", metavar="NEW", help="another side (after a revision: the work tree)"
    )
    compare.add_argument(
        "--with",
        dest="requirements",
        action="append",
        default=[],
        metavar="REQUIREMENT",
        help="add a package, or a requirements file, to both sides",
    )
    compare.add_argument("--threshold", **_THRESHOLD)
    compare.add_argument(
        "--markdown", type=Path, metavar="FILE", help="also write a comment for a pull request"
    )
    compare.add_argument(
        "--all-cases", action="store_true", help="print each case, however many there are"
    )

    bisect = add_command(
        commands,
        "bisect",
        _bisect,
        "find the release or commit at which a case changed",
        *MEASURING,
        "--repo",
        "--build",
    )
    bisect.add_argument(
        "old", metavar="OLD", help="a release, such as cutlass-3.5.1, or a revision"
    )
    bisect.add_argument("new", metavar="NEW", help="another on the same line")
    bisect.add_argument("--threshold", **_THRESHOLD)
    bisect.add_argument(
        "-o",
        dest="output",
        type=Path,
        default=Path("bisect-report"),
        metavar="DIR",
        help="where the report goes (default bisect-report)",
    )


def _check(arguments: argparse.Namespace, request: "Request") -> int:
    from gemmbench.model.layout import parse_layouts
    from gemmbench.report import check as report
    from gemmbench.workflows.check import check

    once = None if arguments.once is None else parse_layouts(arguments.once)
    result = check(request, huge=arguments.huge, all_configs=arguments.all_configs, once=once)
    print(report.for_terminal(result))
    if request.json:
        write_json(request.json, report.as_json(result))
    return EXIT_CODES[result.verdict]


def _compare(arguments: argparse.Namespace, request: "Request") -> int:
    from gemmbench.report import comparison as report
    from gemmbench.workflows.compare import compare_as_a_gate, sides_of, with_listings
    from gemmbench.workflows.context import context_of
    from gemmbench.workflows.interruption import until_interrupted

    def run() -> report.Comparison | report.NotCompared:
        context = context_of(request)
        return compare_as_a_gate(
            context,
            sides_of(context, arguments.old, arguments.new, arguments.requirements),
            _options_to_repeat(arguments),
            threshold=arguments.threshold,
            on_start=lambda *started: print(report.opening(*started), end="\n\n", flush=True),
        )

    if arguments.markdown:
        require_writable(arguments.markdown, "--markdown")
    result = until_interrupted(run)
    try:  # the files first, since Ctrl-C also ends whatever reads the output
        if isinstance(result, report.Comparison):
            result = with_listings(result, [p for p in (arguments.markdown, request.json) if p])
        if request.json:
            write_json(request.json, report.as_json(result))
        if arguments.markdown:
            write_output(arguments.markdown, report.as_markdown(result))
    finally:
        print(report.for_terminal(result, all_cases=arguments.all_cases))
    return EXIT_CODES[result.verdict[0]]


def _options_to_repeat(arguments: argparse.Namespace) -> list[str]:
    """Those of `compare` that bear on one case's result."""
    given = vars(arguments) | {"with": arguments.requirements}
    given["tokens"] = ",".join(map(str, arguments.tokens or ()))
    given["threshold"] = arguments.threshold and f"{100 * arguments.threshold:g}"
    words: list[str] = []
    for option in _REPEATED:
        value = given[option[2:].replace("-", "_")]
        for one in filter(None, value if isinstance(value, list) else [value]):
            words.append(option if one is True else f"{option}={one}")
    return words


def _bisect(arguments: argparse.Namespace, request: "Request") -> int:
    from gemmbench.report import bisect as report
    from gemmbench.workflows.bisect import evidence
    from gemmbench.workflows.bisect.command import bisect
    from gemmbench.workflows.context import context_of

    evidence.require_replaceable(arguments.output)
    context = context_of(request)
    result = bisect(
        context,
        context.catalog.point(arguments.old),
        context.catalog.point(arguments.new),
        threshold=arguments.threshold,
        on_start=lambda row, changes: print(report.opening(row, changes), flush=True),
    )
    print(report.for_terminal(result))
    if request.json:
        write_json(request.json, report.as_json(result))
    if isinstance(result, report.NoSearch) or not result.confirmed:
        return EXIT_CODES["inconclusive"]
    evidence.write(arguments.output, result, context, result.options)
    print(f"To report it upstream, attach {arguments.output}/")
    return 0 if result.found else EXIT_CODES["inconclusive"]
