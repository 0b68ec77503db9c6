"""The folder to attach to an upstream report."""

import math
import shlex
import shutil
import string
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from gemmbench.backends import registry, tiles
from gemmbench.backends.backend import Reproducer
from gemmbench.backends.replay.reproducer import reproducer_of
from gemmbench.model.measurement import Case
from gemmbench.model.product import Workload
from gemmbench.model.replay import ReplaySpec
from gemmbench.report import launched_code, markdown, words
from gemmbench.report.bisect import Bisection
from gemmbench.stacks import git, listings
from gemmbench.stacks.builds import COMPILE_LIMIT_SECONDS, Build, Target
from gemmbench.stacks.differences import Loaded
from gemmbench.stacks.machine import find_gpu
from gemmbench.support.errors import Unsupported, UsageError
from gemmbench.support.files import require_writable, write_json, write_text
from gemmbench.support.processes import run_tethered
from gemmbench.verdicts.followed import Followed
from gemmbench.worker import precompile
from gemmbench.worker.client import Options
from gemmbench.worker.runner import Runner
from gemmbench.workflows.context import Context
from gemmbench.workloads.workload_file import write_workload

_MARKER = ".gemmbench-report"  # lists the files that a report put there
_WORKLOAD = "workload.json"  # of a replay's one product
_ANY_TIME_SECONDS = 1.0  # any limit makes the script time the call
_INPUTS = (
    "`inputs.pt` holds the inputs {}, their float64 product as `expected`, and the error allowed "
    "to each element as `budget`."
)


def require_replaceable(folder: Path) -> None:
    if folder.exists() and not (
        folder.is_dir() and ((folder / _MARKER).exists() or not any(folder.iterdir()))
    ):
        raise UsageError(
            f"{folder} is not an earlier report, so it is left alone. Choose another with -o."
        )
    require_writable(folder / _MARKER, "-o")


def write(folder: Path, result: Bisection, context: Context, options: Options) -> None:
    folder = folder.resolve()
    _clear(folder)
    theirs = {path.name for path in folder.iterdir()}
    try:
        # So that a report written inside a repository does not show in git status.
        write_text(folder / ".gitignore", "*\n")
        closing = result.closing
        stacks = {side.name: side.record for side in (closing.old, closing.new)}
        write_json(folder / "stacks.json", {"schema": 1, "stacks": stacks})
        reproduction = _reproduction(folder, result, context, options)
        write_text(folder / "README.md", _account(result, reproduction, _code(folder, result)))
    finally:
        write_text(folder / _MARKER, "\n".join({path.name for path in folder.iterdir()} - theirs))


def _clear(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    listed = (folder / _MARKER).read_text().split("\n") if (folder / _MARKER).exists() else []
    for path in folder.iterdir():
        if path.name in listed and path.is_file():
            path.unlink()


def _account(result: Bisection, reproduction: list[str], code: list[str]) -> str:
    row, sides = result.closing.rows[0], (result.closing.old, result.closing.new)
    figures = [
        ["", *(side.name for side in sides)],
        ["status", row.old.status, row.new.status],
        ["relative error", *(words.error_text(seen.error) for seen in (row.old, row.new))],
        *([["time", *map(words.seconds_text, row.seconds)]] if row.seconds else []),
    ]
    log = row.new.log or row.old.log
    parts = [
        f"# {markdown.escape(result.headline)}",
        *map(markdown.escape, result.details),
        markdown.table(figures),
        markdown.escape(
            f"Measured on {words.stack_text(sides[1].record)}. stacks.json has both stacks."
        ),
        "## To reproduce it",
        *reproduction,
        *code,
        *(["## Log", markdown.block(log)] if log else []),
    ]
    return "\n\n".join(parts) + "\n"


def _code(folder: Path, result: Bisection) -> list[str]:
    """Copies both sides' listings, and says how to compare them."""
    closing, parts = result.closing, []
    row, old, new = closing.rows[0], closing.old, closing.new
    listings.copy(row.old.code + row.new.code, folder)
    if command := launched_code.diff_command(row.old, row.new, folder):
        parts += ["This compares the two points' machine code:"]
        parts += [markdown.block(command.replace(f"{folder}/", ""), "sh")]
    chosen = [f"-k={row.new.kernel}/", "--shapes", row.new.problem]
    chosen += ["--kernels", "kernels.py"] if result.options.kernels_file else []
    if note := launched_code.assembler_note(old.name, new.name, old.record, new.record, chosen):
        parts += [markdown.escape(note.sentence), markdown.block(note.command, "sh")]
    return ["## Launched code", *parts] if parts else []


def _reproduction(folder: Path, result: Bisection, context: Context, options: Options) -> list[str]:
    closing = result.closing
    followed, case = Followed(closing.rows[0], result.kind), closing.case_of(closing.rows[0])
    sides = [closing.new, closing.old][:: 1 if result.kind in ("broke", "slower") else -1]
    gpu = find_gpu() if options.device == "cuda" else None
    script, why_no_script = None, ""
    if isinstance(case.spec, ReplaySpec):
        script = reproducer_of(case.spec.product)
        write_workload(folder / _WORKLOAD, Workload((case.spec.product,)))
    elif not options.kernels_file:
        tile = tiles.choose(case.spec.name, gpu.arch, *followed.shape) if gpu else {}
        case = case._replace(tile=tile or None)  # the script has only one, whatever the shape
        try:
            script = registry.reproducer(case.spec.name, tile, _target(sides[0]))
        except Unsupported as reason:
            why_no_script = markdown.escape(f"There is no standalone script: {reason}.")
    with Runner(sides[0].stack, options) as runner:
        saved = runner.export(
            case,
            folder / "inputs.pt",
            packed=bool(script and script.packed),
            wrong=followed.worse_first[0].wrong,
            shrink=followed.needs_probes,  # so the better end is right on other shapes too
        )
    has_inputs = (folder / "inputs.pt").exists()
    parts = [_INPUTS.format(saved.about or f"at {case.problem}")] if has_inputs else []
    if hidden := saved.hidden:
        parts.append("One call on them does not show the fault. The command below does.")
    if why_no_script:
        parts.append(why_no_script)
    command = markdown.block(_command(result, context, options, case), "sh")
    if script is None or hidden or not has_inputs:
        if options.kernels_file:
            shutil.copyfile(options.kernels_file, folder / "kernels.py")
            parts.append("`kernels.py` is a copy of the kernels file.")
        return [*parts, command]
    if followed.of_speed:
        write_script(folder, script, error_limit=None, seconds_limit=_ANY_TIME_SECONDS)
    else:
        write_script(folder, script, error_limit=followed.error_limit, seconds_limit=None)
    runs = [_run_script(folder, case, side, options) for side in sides]
    # The script has a clock of its own, so its limit lies between what it reads on each side.
    times = [run.seconds for run in runs if run.seconds]
    if len(times) == len(sides):
        write_script(folder, script, error_limit=None, seconds_limit=math.sqrt(math.prod(times)))
        runs = [_run_script(folder, case, side, options) for side in sides]
    parts.append(f"`python reproduce.py` needs no gemmbench. {script.usage}".strip())
    for side, run in zip(sides, runs, strict=True):
        parts += [f"On {markdown.code(side.name)} it printed:", markdown.block(run.output[-1000:])]
    if [run.failed for run in runs] != [True, False]:  # it has no guards, and makes one call
        parts += ["So the script does not tell the two apart. This does:", command]
    return parts


def write_script(
    folder: Path, script: Reproducer, error_limit: float | None, seconds_limit: float | None
) -> None:
    template = Path(__file__).with_name("reproduce.py.in").read_text(encoding="utf-8")
    text = string.Template(template).substitute(
        code=script.code,
        error_limit=error_limit and f"{error_limit:.3g}",
        seconds_limit=seconds_limit and f"{seconds_limit:.3g}",
    )
    for name, content in {"reproduce.py": text, **script.files}.items():
        write_text(folder / name, content)


def _target(side: Loaded) -> Target | None:
    gpu = find_gpu()
    return Target(gpu.arch, side.stack.cutlass) if gpu else None


def _build(case: Case, side: Loaded) -> Build | None:
    try:
        return precompile.build_of(case, target) if (target := _target(side)) else None
    except Unsupported:
        return None


class _ScriptRun(NamedTuple):
    output: str
    failed: bool
    seconds: float | None = None  # of one call, if the script timed it


def _run_script(folder: Path, case: Case, side: Loaded, options: Options) -> _ScriptRun:
    """With the library that was measured, which spares compiling it again."""
    build = _build(case, side)
    library = [str(found)] if build and (found := build.cached()) else []
    variables = side.stack.environment(options.device) | {"PYTHONDONTWRITEBYTECODE": "1"}
    variables["PYTHONPATH"] = ":".join([*side.stack.paths, variables["PYTHONPATH"]])
    command = [side.stack.python, str(folder / "reproduce.py"), *library]
    limit = COMPILE_LIMIT_SECONDS if build and not library else 120 + 25 * options.timeout
    with tempfile.TemporaryDirectory() as scratch:
        timing = Path(scratch, "seconds")
        try:
            done = run_tethered(command, limit, env=variables | {"SAVE_SECONDS_TO": str(timing)})
        except subprocess.TimeoutExpired:
            return _ScriptRun(f"Nothing: it hung for {limit:g} s.", failed=True)
        seconds = float(timing.read_text()) if timing.exists() else None
    return _ScriptRun(done.stdout.replace(f"{folder}/", ""), bool(done.returncode), seconds)


def _command(result: Bisection, context: Context, options: Options, case: Case) -> str:
    boundary, request = result.boundary, context.request
    ends = boundary.through[0][1:] if boundary.through else (boundary.before, boundary.after)
    named = [point.line + point.commit if point.commit else str(point) for point in ends]
    command = ["gemmbench", "compare", *named]
    if request.repo:
        repo = request.repo if git.is_url(request.repo) else str(Path(request.repo).resolve())
        command = [
            *command[:2],
            *(p.commit or str(p) for p in ends),
            "--repo",
            git.without_password(repo),
        ]
    command += ["--build", request.build] if request.build else []
    command += ["--kernels", str(options.kernels_file)] if options.kernels_file else []
    command += ["--workload", _WORKLOAD] if isinstance(case.spec, ReplaySpec) else []
    command += [f"-k={case.spec.name}/", "--shapes", str(case.problem), "--device", options.device]
    return shlex.join(command)
