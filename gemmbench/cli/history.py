"""The commands that record and show history."""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gemmbench.cli.options import EXIT_CODES, MEASURING, RANGE, add_command, seconds
from gemmbench.support.errors import UsageError
from gemmbench.support.files import append_output, require_writable, write_json

if TYPE_CHECKING:
    from collections.abc import Sequence

    from gemmbench.model.history import History
    from gemmbench.verdicts.alarms import Alarm
    from gemmbench.workflows.config import Config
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
    _add_job_options(track)

    nightly = add_command(
        commands,
        "nightly",
        _nightly,
        "measure what is new, confirm and bisect findings, commit the results, and build the site",
        *MEASURING,
        "--results",
        "-o",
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
    _add_job_options(nightly)

    add_command(
        commands, "publish", _publish, "build the site from the stored results", "--results", "-o"
    )


def _minutes(text: str) -> float:
    try:
        return seconds(text)
    except argparse.ArgumentTypeError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive number of minutes") from None


def _add_job_options(parser: argparse.ArgumentParser) -> None:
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
    from gemmbench.report import site
    from gemmbench.report import track as report
    from gemmbench.workflows.config import load_config
    from gemmbench.workflows.track import track

    pools, config = _pools(arguments), load_config(arguments.results)
    site.require_replaceable(arguments.output)
    result = track(config, request, arguments.range, fresh=arguments.fresh, pools=pools)
    print(report.for_terminal(result))
    if request.json:
        write_json(request.json, report.as_json(result))
    if not result.measured:
        return EXIT_CODES["inconclusive"]
    _write_site(config, result.history, arguments.output)
    return 0


def _nightly(arguments: argparse.Namespace, request: "Request") -> int:
    from gemmbench import store
    from gemmbench.report import night as report
    from gemmbench.report import site
    from gemmbench.workflows.config import load_config
    from gemmbench.workflows.nightly.command import nightly
    from gemmbench.workflows.nightly.reports import add_reports

    config = load_config(arguments.results)
    site.require_replaceable(arguments.output)
    if summary := arguments.summary or os.environ.get("GITHUB_STEP_SUMMARY"):
        require_writable(summary := Path(summary), "--summary")
    night = nightly(
        config,
        request,
        arguments.range,
        minutes=arguments.budget,
        commit=not arguments.no_commit,
        find_pools=lambda: _pools(arguments),
    )
    try:
        _write_site(config, store.read_all(config.results), arguments.output, night.alarms)
        add_reports(config.results, arguments.output, night)
    finally:  # a full disk must not hide a regression
        print(f"\n{report.for_terminal(night)}")
        if request.json:
            write_json(request.json, report.as_json(night))
        if summary:
            summary.parent.mkdir(parents=True, exist_ok=True)
            append_output(summary, report.as_markdown(night))
    return EXIT_CODES[night.verdict]


def _publish(arguments: argparse.Namespace, request: "Request") -> int:
    from gemmbench import store
    from gemmbench.workflows.config import load_config

    config = load_config(arguments.results)
    if not config.results.is_dir():
        raise UsageError(f"There is no folder {config.results}. Run gemmbench track first.")
    _write_site(config, store.read_all(config.results), arguments.output)
    return 0


def _write_site(
    config: "Config", history: "History", output: Path, tonight: "Sequence[Alarm]" = ()
) -> None:
    from gemmbench.asv_plugin.explorer import write_explorer
    from gemmbench.workflows.publish import publish

    publish(config, history, output, lambda folder: write_explorer(config, folder), tonight)
    print(f"The site is at {output / 'index.html'}")
