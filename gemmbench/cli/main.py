"""The entry point. Commands are imported only when run, so that --help is instant."""

import argparse
import shutil
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from gemmbench.cli.parser import parse
from gemmbench.support import disks, processes
from gemmbench.support.errors import BrokenStack, NoSuchRelease, Unavailable, UsageError
from gemmbench.support.files import write_json
from gemmbench.support.progress import say


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse(sys.argv[1:] if argv is None else argv)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if hasattr(sys.stdout, "reconfigure"):  # a terminal that cannot show µ or × is no error
        sys.stdout.reconfigure(errors="replace")
    try:
        code = _run(arguments)
        with disks.naming("standard output"):
            sys.stdout.flush()
        return code
    except (UsageError, NoSuchRelease) as error:
        return _stop(str(error), 2)
    except (Unavailable, BrokenStack) as error:
        report: Path | None = getattr(arguments, "json", None)
        if report and arguments.command == "check":
            from gemmbench.report.check import not_started_json

            write_json(report, not_started_json(str(error)))
        return _stop(f"nothing could be measured: {error}", 3)
    except BrokenPipeError:
        sys.stdout = None  # the reader left, so there is nothing to flush at exit
        return 128 + signal.SIGPIPE
    except OSError as error:
        if error.filename == "standard output":
            sys.stdout = None  # or Python would try again at exit
        return _stop(_account(error, arguments), 2)
    except KeyboardInterrupt:
        return _stop("interrupted", 128 + signal.SIGINT)
    finally:
        processes.stop_all()


def _stop(message: str, code: int) -> int:
    say(f"gemmbench: {message}")
    return code


def _account(error: OSError, arguments: argparse.Namespace) -> str:
    if isinstance(error, shutil.Error) and isinstance(error.args[0], list):
        _, copy, cause = error.args[0][0]  # it lists each file of a folder that was not copied
        return f"{copy}: {cause}"
    path = error.filename
    if error.errno in disks.NO_ROOM:
        # Of a copy's two files, the second was being written.
        path = error.filename2 or path or disks.fullest(_written_to(arguments))
    return f"{path or 'a file'}: {error.strerror or error}"


def _written_to(arguments: argparse.Namespace) -> list[Path]:
    from gemmbench.stacks.cache import cache_dir

    given = (getattr(arguments, name, None) for name in ("results", "output", "json", "summary"))
    printed = Path("/dev/stdout").resolve()
    usual = [Path(), cache_dir(), disks.temporary_folder()]
    return [*map(Path, filter(None, given)), *usual, *[printed] * printed.is_file()]


def _run(arguments: argparse.Namespace) -> int:
    from gemmbench.cli.arguments import request_of

    return int(arguments.run(arguments, request_of(arguments)))
