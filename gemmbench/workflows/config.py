"""The asv.conf.json of the current folder."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from gemmbench.stacks import lines
from gemmbench.support.errors import UsageError

FILES = (Path("asv.conf.json"), Path("asv.conf.jsonc"))
# The keys that gemmbench, or asv on its behalf, reads. Those inside "gemmbench" are checked apart.
_TYPES: dict[tuple[Any, str], tuple[str, ...]] = {
    (float, "the number 1, with no quotes"): ("version",),
    (int, "a whole number, with no quotes"): ("hash_length",),
    (float, "a number, with no quotes"): ("install_timeout",),
    (float | None, "a number, with no quotes"): ("default_benchmark_timeout",),
    (str, "text in quotes"): (
        "project",
        "repo",
        "repo_subdir",
        "results_dir",
        "env_dir",
        "html_dir",
    ),
    (str | None, "text in quotes"): (
        *("benchmark_dir", "project_url", "show_commit_url"),
        *("dvcs", "environment_type", "launch_method"),
    ),
    (list[str], 'a list of names, as in ["a", "b"]'): ("plugins", "pythons"),
    (list[str | None], 'a list of names, as in ["a", "b"]'): ("branches",),
    (list[dict[str, Any]], "a list of objects"): ("include", "exclude"),
    (dict[str, Any], "an object, in braces"): ("gemmbench", "matrix"),
    (dict[str, str | None], "an object of names"): ("regressions_first_commits",),
    (dict[str, float], "an object of numbers"): ("regressions_thresholds",),
}


class Config(NamedTuple):
    results: Path
    benchmark_dir: Path | None  # None if the folder has no suite
    values: dict[str, Any]  # all that the file holds, over asv's defaults

    @classmethod
    def from_values(cls, values: dict[str, Any]) -> "Config":
        folder = Path(values["benchmark_dir"]).resolve() if values["benchmark_dir"] else None
        return cls(Path(values["results_dir"]).resolve(), folder, values)


def load_config(results: Path | None = None) -> Config:
    """The defaults if there is no file. `results` takes the place of the folder that it names."""
    import asv.config  # here, since asv is slow to import and most comparisons have no suite
    from asv.util import UserError

    defaults = {
        "project": "gemmbench",
        "repo": ".",
        "dvcs": "gemmbench",
        "branches": lines.names(),
        "environment_type": "gemmbench",
        "benchmark_dir": "",
    }
    try:
        files = [file for file in FILES if file.exists()]
        for file in files:
            _check_types(file)
        conf = asv.config.Config.load() if files else asv.config.Config.from_json(defaults)
        conf.results_dir = str(results or conf.results_dir)
        config = Config.from_values(vars(conf))
    except (UserError, TypeError, AttributeError, ValueError, RecursionError) as error:
        cause = str(error).replace("<string>:", "line ")
        raise UsageError(f"asv.conf.json cannot be used: {cause}") from None
    if (conf.dvcs, conf.environment_type) != ("gemmbench", "gemmbench"):
        raise UsageError(
            'This folder\'s asv.conf.json is not a gemmbench suite: its "dvcs" and '
            '"environment_type" must both be "gemmbench". Run from another folder.'
        )
    if config.results.is_file():
        raise UsageError(f"{conf.results_dir} is a file, where the results folder should be.")
    return config


def _check_types(file: Path) -> None:
    """asv checks none, and fails later with Python's own words."""
    import json5

    given = json5.loads(file.read_text(encoding="utf-8"))
    if not isinstance(given, dict):
        raise UsageError(f'{file} must hold one object, as in {{"version": 1, "repo": "."}}.')
    for (kind, words), keys in _TYPES.items():
        for key in (key for key in keys if key in given):
            try:
                msgspec.convert(given[key], kind)
            except msgspec.ValidationError:
                value = json.dumps(given[key], ensure_ascii=False)
                raise UsageError(f'{file}: "{key}" is {value:.60}, and must be {words}.') from None


def holds_a_suite() -> bool:
    """False for another project's asv suite too, in whose folder `compare` must still work."""
    return any(file.is_file() and b"gemmbench.asv_plugin" in file.read_bytes() for file in FILES)
