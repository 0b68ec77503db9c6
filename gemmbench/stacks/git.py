"""Running git, in ways that leave the user's work tree, index and HEAD alone."""

import hashlib
import os
import re
import subprocess
from pathlib import Path

from gemmbench.stacks.cache import cache_dir, made_once
from gemmbench.support import processes
from gemmbench.support.errors import Unavailable, UsageError
from gemmbench.support.progress import say, warn
from gemmbench.support.secrets import without_credentials

# A hook or `git bisect run` sets these, and they would point git at another repository.
_INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
_SETTINGS = ("core.splitIndex=false", "core.fsmonitor=false", "log.showSignature=false")


class GitError(Exception):
    """git's own message."""


class Distrusted(GitError):
    """The repository is there, but is another user's, as a checkout mounted in a container is."""


def git(folder: Path, *arguments: str, **variables: str) -> str:
    return within(None, folder, *arguments, **variables)


def within(timeout: float | None, folder: Path, /, *arguments: str, **variables: str) -> str:
    """Runs git, and gives up after `timeout` seconds."""
    inherited = {name: value for name, value in os.environ.items() if name not in _INHERITED}
    quiet = {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", "LANGUAGE": "en"}
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
    try:
        process = processes.start(
            ["git", "-C", str(folder), *settings, *arguments],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=inherited | quiet | variables,
        )
    except FileNotFoundError:
        raise UsageError("Working with commits needs git on PATH.") from None
    try:
        output, errors = process.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        raise GitError(f"git gave no answer in {timeout:g} s") from None
    finally:
        processes.stop_gently(process)  # or it would leave its lock in the user's repository
    if process.returncode:
        raise _error(without_credentials(errors.decode(errors="replace")))
    return os.fsdecode(output).removesuffix("\n")


def _error(said: str) -> GitError:
    lines = said.strip().splitlines() or ["it failed"]
    cause = next((line[7:] for line in lines if line.startswith("fatal: ")), lines[-1])
    if remedy := re.search(r"git config .*safe\.directory .*", said):
        return Distrusted(f"{cause}. It is another user's. If you trust it, run: {remedy[0]}")
    return GitError(cause)


def maybe(folder: Path, *arguments: str) -> str:
    """Nothing, where git fails."""
    try:
        return git(folder, *arguments)
    except Distrusted as error:
        warn(f"git will not read a repository, so it is passed over: {error}")
    except GitError:
        pass
    return ""


def git_dir(folder: Path) -> Path | None:
    """None outside a repository. Raises GitError for one that git will not or cannot read."""
    try:
        return Path(git(folder, "rev-parse", "--absolute-git-dir"))
    except GitError as error:
        if str(error).lower().startswith("not a git repository (or any"):
            return None
        raise


def has_commit(folder: Path, commit: str) -> bool:
    return bool(maybe(folder, "rev-parse", "--verify", "--quiet", f"{commit}^{{commit}}"))


def tag_dates(folder: Path) -> dict[str, str]:
    """Each tag's full name, with the day on which it was made."""
    rows = maybe(folder, "for-each-ref", "--format=%(refname) %(creatordate:short)", "refs/tags")
    return dict(row for row in map(str.split, rows.split("\n")) if len(row) == 2)


def is_url(source: str) -> bool:
    return bool(re.match(r"[a-z][a-z0-9+.-]*://|[^/:]+@[^/:]+:", source))


def without_password(url: str) -> str:
    return without_credentials(url)


def mirror_of(url: str) -> Path:
    """A bare copy in the cache, cloned on first use."""

    def clone(folder: Path) -> None:
        say(f"Cloning {without_password(url)}")
        folder.parent.mkdir(parents=True, exist_ok=True)
        try:
            git(folder.parent, "clone", "--quiet", "--bare", "--", url, str(folder))
        except GitError as error:
            raise Unavailable(without_password(f"{url} cannot be cloned: {error}")) from None

    name = hashlib.sha256(os.fsencode(url)).hexdigest()[:16]
    return made_once(cache_dir("repositories", f"{name}.git"), clone)


def fetch(mirror: Path) -> None:
    try:
        git(mirror, "fetch", "--quiet", "--tags", "--force", "origin", "refs/heads/*:refs/heads/*")
    except GitError as error:
        say(without_password(f"Going by the commits already fetched: {error}"))
