"""`gemmbench init`: starting a suite in someone else's repository. It overwrites nothing."""

import os
import re
import shlex
from pathlib import Path
from string import Template

from gemmbench.model.setting_up import NewSuite
from gemmbench.stacks import lines
from gemmbench.support.errors import UsageError

_TEMPLATES = Path(__file__).parents[1] / "templates"
_KERNELS, _EXAMPLE = "gemm_kernels.py", ("example_gemm.py", "example_gemm_triton.py")
_IGNORED = ("/.asv/", "/site/", "__pycache__/")
_SUITE_IN_WORKFLOW = 'SUITE: "."'
_INSTALL_STEP = re.compile(r"- name: Find or install gemmbench\n.*?(?=\n\n +- )", re.DOTALL)
_INSTALL_PLACE = "# init puts the nightly run's step for installing here"


def init(given: Path) -> NewSuite:
    folder = given.expanduser().resolve()
    root = next((path for path in (folder, *folder.parents) if (path / ".git").exists()), None)
    files = _files(folder, root or folder)
    _require_room(folder, files)
    written = {path: _create(path, text) for path, text in files.items()}
    ignored = (folder / ".gitignore").read_text(errors="replace")
    not_ignored = [line for line in _IGNORED if line.strip("/") not in ignored]
    return NewSuite(folder / _KERNELS, written, not_ignored, in_repository=root is not None)


def _files(folder: Path, root: Path) -> dict[Path, str]:
    benchmarks = _benchmark_folder(folder)
    project = re.sub(r"[^a-z0-9]+", "-", root.name.lower()).strip("-") or "suite"
    if project in lines.names():  # its commits would be taken for that library's
        project += "-suite"
    config = Template(_template("asv.conf.json.in"))
    # An existing kernels file has code of its own to import.
    code = (_KERNELS,) if _is_someone_elses(folder / _KERNELS) else (_KERNELS, *_EXAMPLE)
    return {
        folder / "asv.conf.json": config.substitute(project=project, benchmarks=benchmarks.name),
        benchmarks / "__init__.py": "",
        benchmarks / "gemm.py": _template("gemm.py.in"),
        **{folder / name: _template(f"{name}.in") for name in code},
        folder / ".gitignore": "".join(f"{line}\n" for line in _IGNORED),
        **_workflows(folder, root),
    }


def _benchmark_folder(folder: Path) -> Path:
    """asv imports every module in it, so it must not be a folder of the user's scripts."""
    for path in (folder / "benchmarks", folder / "gemm_benchmarks"):
        suite = path / "gemm.py"
        if suite.is_file() and b"gemmbench.Suite" in suite.read_bytes():
            return path
        if not os.path.lexists(path) or (path.is_dir() and not any(path.rglob("*.py"))):
            return path
    raise UsageError(f"{path} is taken. {_elsewhere(folder)}")


def _workflows(folder: Path, root: Path) -> dict[Path, str]:
    """At the top of the repository, where GitHub looks for them."""
    within = folder.relative_to(root).as_posix()
    if not re.fullmatch(r"[\w ./+@-]+", within):
        raise UsageError(f"A workflow cannot name the folder {within!r}. Choose a plainer name.")
    nightly = _template("nightly.yml")
    (install,) = _INSTALL_STEP.findall(nightly)
    pull_request = _template("pull_request.yml").replace(_INSTALL_PLACE, install)
    # Many repositories have a nightly.yml of their own, and some will have two suites.
    suffix = "" if within == "." else "-" + re.sub(r"\W+", "-", within)
    names = f"gemmbench{suffix}.yml", f"gemmbench{suffix}-pull-request.yml"
    return {
        root / ".github/workflows" / name: text.replace(_SUITE_IN_WORKFLOW, f'SUITE: "{within}"')
        for name, text in zip(names, (nightly, pull_request), strict=True)
    }


def _require_room(folder: Path, files: dict[Path, str]) -> None:
    """Before anything is written, so that a refusal leaves no half of a suite."""
    for config in (folder / "asv.conf.json", folder / "asv.conf.jsonc"):
        other_form = config.suffix == ".jsonc"  # asv refuses a folder that has both
        if config.is_file() and (other_form or b"gemmbench.asv_plugin" not in config.read_bytes()):
            raise UsageError(f"{config} belongs to another asv suite. {_elsewhere(folder)}")
    for path in files:
        if os.path.lexists(path):
            if not path.is_file():
                raise UsageError(f"{path} is in the way, and is not a file.")
            continue
        nearest = next(parent for parent in path.parents if os.path.lexists(parent))
        if not nearest.is_dir():
            raise UsageError(f"{nearest} is in the way, and is not a folder.")
        if not os.access(nearest, os.W_OK):
            raise UsageError(f"{nearest} cannot be written.")


def _elsewhere(folder: Path) -> str:
    inner = shlex.quote(os.path.relpath(folder / "gemms"))
    return f"Give this suite a folder of its own: gemmbench init {inner}"


def _is_someone_elses(path: Path) -> bool:
    return path.is_file() and b"import example_gemm" not in path.read_bytes()


def _create(path: Path, text: str) -> bool:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        return False
    return True


def _template(name: str) -> str:
    return (_TEMPLATES / name).read_text(encoding="utf-8")
