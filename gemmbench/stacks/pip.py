"""Running pip, with the user's settings for where packages come from, and none of the others.

The others, such as constraints, `target` and `quiet`, are about the user's own environment.
gemmbench installs only into its cache, where they would block a release or misplace it.
"""

import configparser
import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

from gemmbench.stacks.cache import cache_dir
from gemmbench.support import disks
from gemmbench.support.errors import Unavailable, UsageError
from gemmbench.support.processes import run_tethered
from gemmbench.support.secrets import hosts_only

_INSTALL_SECONDS = 3600
_KEPT = {
    *("index-url", "extra-index-url", "no-index", "find-links", "uploaded-prior-to"),
    *("cert", "client-cert", "trusted-host", "proxy", "keyring-provider"),
    *("timeout", "retries", "resume-retries", "cache-dir", "no-cache-dir"),
    *("use-feature", "use-deprecated"),  # these choose the store of certificates
}
_SYNONYMS = {"default-timeout": "timeout", "pypi-url": "index-url"}
_SECTIONS = ("global", "index", "download", "install")  # a later one wins


def pip(*arguments: str, timeout: float = _INSTALL_SECONDS) -> str:
    """Returns its output. Raises Unavailable, with no credentials in the message."""
    # By its folder, since PYTHONPATH may be how this Python finds it.
    spec = importlib.util.find_spec("pip")
    if spec is None or spec.origin is None:
        raise Unavailable("pip is missing: python -m ensurepip")
    command = [sys.executable, str(Path(spec.origin).parent), "--disable-pip-version-check"]
    try:
        done = run_tethered(
            [*command, "--no-input", *arguments], timeout, env=_environment(arguments)
        )
    except subprocess.TimeoutExpired:
        raise Unavailable(f"pip gave no answer in {timeout:g} s") from None
    if done.returncode and disks.is_full(done.stdout):
        folders = disks.fullest([cache_dir(), disks.temporary_folder()])
        raise Unavailable(f"pip has no room left in {folders}")
    if done.returncode:
        raise Unavailable(f"pip says: {_complaint(done.stdout)}")
    return done.stdout


def settings() -> dict[str, str]:
    """From pip's files and variables, in the order of precedence that pip documents."""
    files = configparser.RawConfigParser()
    for path in _configuration_files():
        try:
            files.read(path)
        except (configparser.Error, UnicodeError):  # its message would quote the line
            raise UsageError(f"{path} is not a configuration file that pip can read.") from None
    given = [item for name in _SECTIONS if name in files for item in files.items(name)]
    given += [(name[4:], value) for name, value in os.environ.items() if name.startswith("PIP_")]
    found = {}
    for spelling, value in given:
        name = spelling.lower().replace("_", "-").removeprefix("--")
        if value and (name := _SYNONYMS.get(name, name)) in _KEPT:
            found[name] = value
    return found


def _configuration_files() -> list[Path]:
    chosen = os.environ.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return []
    shared = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)
    folders = [*(Path(folder, "pip") for folder in shared), Path("/etc")]
    if not (chosen and Path(chosen).exists()):
        own = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
        folders += [Path.home() / ".pip", Path(own, "pip")]
    files = [folder / "pip.conf" for folder in (*folders, Path(sys.prefix))]
    return [*files, Path(chosen)] if chosen else files


def _environment(arguments: tuple[str, ...]) -> dict[str, str]:
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PIP_")}
    for name, value in settings().items():
        variables[f"PIP_{name.upper().replace('-', '_')}"] = value
    if any(word.startswith("--python=") and word[9:] != sys.executable for word in arguments):
        # pip would take what lies there for installed, and that Python's workers never see it.
        variables.pop("PYTHONPATH", None)
    return variables | {"PIP_CONFIG_FILE": os.devnull}


def _complaint(output: str) -> str:
    lines = output.strip().splitlines() or ["it failed"]
    errors = [line.removeprefix("ERROR: ") for line in lines if line.startswith("ERROR")]
    # One of these only points to pip's manual, and the other only opens a traceback.
    causes = [line for line in errors if not line.startswith(("ResolutionImp", "Exception:"))]
    last = re.sub(r"with url: /\S*", "", (causes or lines)[-1])  # a path, with no host before it
    return hosts_only(last)[:300]
